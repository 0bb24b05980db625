"""The editor inside a host's page: who may frame it, how it looks, and whom it is for."""

import html
import json
import re

import pytest
from starlette.testclient import TestClient

from stageflow.config import ConfigError, load_config
from stageflow.server import create_app
from stageflow.server.api import editor


@pytest.fixture
def serve(tmp_path, monkeypatch):
    monkeypatch.setattr(editor, "STATIC", tmp_path)
    (tmp_path / "index.html").write_text('<meta content="__HOST__">')
    (tmp_path / "logo.svg").write_text("<svg/>")
    (tmp_path / "huge.png").write_bytes(bytes(100_001))

    def serve(toml):
        (tmp_path / "stageflow.toml").write_text(f"plans.small.stages = ['LogStage']\n{toml}")
        app = create_app(load_config(tmp_path / "stageflow.toml"), worker=False)
        return TestClient(app, "http://localhost")

    return serve


@pytest.mark.parametrize(
    ("origins", "framers"),
    [
        ([], "'none'"),
        (["https://a.example", "http://b.test:81"], "https://a.example http://b.test:81"),
    ],
)
def test_only_the_allowed_origins_may_frame_the_page(serve, origins, framers):
    with serve(f"allow_origins = {json.dumps(origins)}") as browser:
        policy = browser.get("/").headers["Content-Security-Policy"]
    assert policy.endswith(f"; frame-ancestors {framers}")


def test_the_page_carries_the_hosts_look_as_text(serve):
    look = """[editor]\ntitle = 'A "B" <c>'\nlogo = "logo.svg"\naccent = "#0f766e" """
    with serve(look) as browser:
        [content] = re.fullmatch('<meta content="([^"<]*)">', browser.get("/").text).groups()
    assert json.loads(html.unescape(content)) == {
        "title": 'A "B" <c>',
        "logo": "data:image/svg+xml;base64,PHN2Zy8+",
        "accent": "#0f766e",
        "origins": [],
    }


def test_the_script_is_served_and_nothing_beside_it(serve, tmp_path):
    (tmp_path / "embed.js").write_text("embed")
    with serve("") as browser:
        script = browser.get("/embed.js")
        assert browser.get("/logo.svg").status_code == 404
    assert (script.text, script.headers["Content-Type"][:15]) == ("embed", "text/javascript")


def test_a_caller_learns_only_of_hidden_stages_that_its_plan_has(serve):
    toml = """
        open_plan = "small"
        editor.hidden_stages = ["LogStage", "FailStage"]
    """
    with serve(toml) as browser:
        caller = browser.get("/api/caller").json()
    assert (caller["role"], caller["hidden_stages"]) == ("author", ["LogStage"])


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ('accent = "red; x"', "editor.accent: expected a colour"),
        ('logo = "https://a.example/logo.svg"', "editor.logo: expected the path of a file"),
        ('logo = "gone.png"', "editor.logo: no file 'gone.png'"),
        ('logo = "huge.png"', "is over 100,000 bytes"),
        ('hidden_stages = ["LogStag"]', "no stage 'LogStag' .did you mean 'LogStage'"),
        ('titel = "A"', "did you mean 'title'"),
    ],
)
def test_a_bad_setting_is_named(serve, line, complaint):
    with pytest.raises(ConfigError, match=complaint), serve(f"[editor]\n{line}"):
        pass
