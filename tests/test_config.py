import re
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from stageflow import BaseStage, get_stages, register_stage
from stageflow.config import ConfigError, load_config
from stageflow.extras import MissingExtraError, require
from stageflow.testing import isolated_stages

EXAMPLE = Path(__file__).parents[1] / "examples/support_bot/stageflow.toml"
STAGE = """
from stageflow import BaseStage, register_stage

@register_stage({!r})
class Stage(BaseStage): ...
"""


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])

    def read(text, encoding="utf-8"):
        (tmp_path / "stageflow.toml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "stageflow.toml")

    return read


def test_strings_read_the_environment(read, monkeypatch):
    monkeypatch.setenv("APP_URL", "https://app.example.com")
    monkeypatch.setenv("ODD", '"\\1${APP_URL}')
    monkeypatch.setenv("EMPTY", "")
    config = read("""
        public_url = "${APP_URL}/flows"
        allow_origins = ["${APP_URL:-http://localhost}"]
        currency = "${EMPTY:-EUR}"
        editor.title = "${ODD} $${APP_URL} $5 ${}"
    """)
    assert config.public_url == "https://app.example.com/flows"
    assert (config.allow_origins, config.currency) == (("https://app.example.com",), "EUR")
    assert config.editor.title == '"\\1${APP_URL} ${APP_URL} $5 ${}'
    with pytest.raises(ConfigError, match=r"toml: notify\.url: the environment variable EMPTY is"):
        read('notify.url = "${EMPTY}/notices"')


def test_the_example_is_read_whole():
    config = load_config(EXAMPLE)
    basic = config.plan("basic")
    assert dict(basic.policy.limits.counters) == {
        "seconds": 15,
        "steps": 200,
        "kb_lookups": 20,
        "replies_sent": 1,
    }
    assert (basic.max_running, basic.max_queued, basic.monthly["replies_sent"]) == (2, 20, 500)
    assert (config.default_plan, config.open_plan) == ("pro", "pro")
    assert config.prices["tokens"] == Decimal("0.000002")
    assert config.pipelines == EXAMPLE.resolve().parent / "pipelines"


def test_with_no_file_there_are_defaults(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = load_config()
    assert (config.path, config.plans, config.retention_days) == (None, {}, 30)
    assert (config.secrets(), config.services()) == ({}, {})
    assert config.database == f"sqlite:///{tmp_path / 'stageflow.db'}"


@pytest.mark.parametrize("location", ["data/runs.db", "sqlite:///data/runs.db"])
def test_a_database_file_is_relative_to_the_configuration(read, tmp_path, location):
    assert read(f'database = "{location}"').database == f"sqlite:///{tmp_path}/data/runs.db"


def test_a_file_saved_on_windows_reads_the_same(read):
    text = '# тариф\ndefault_plan = "a"\n[plans.a]\nmax_running = 2\n'
    assert read(text.replace("\n", "\r\n"), "utf-8-sig") == read(text)
    with pytest.raises(ConfigError, match="save it as UTF-8"):
        read(text, "utf-16")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stages = [\n1 2]", "line 2, column 3"),
        ('stage = ["a"]', "stage: unknown key (did you mean 'stages'?)"),
        ('stages = "a.py"', "stages: expected a list of strings"),
        ("secrets = [1]", "secrets: expected a list of strings"),
        ('default_plan = "x"\n[plans.a]', "default_plan: no plan 'x' (plans: a)"),
        ('open_plan = "x"', "open_plan: no plan 'x' (plans: none)"),
        ("plans.a = 1", "plans.a: expected a table"),
        ("plans.a.limit = {}", "plans.a.limit: unknown key (did you mean 'limits'?)"),
        ("plans.a.limits.counter = {}", "plans.a: limits: unknown key 'counter'"),
        ("plans.a.limits.counters.steps = -1", "plans.a: counters.steps must be at least 0"),
        ("plans.a.max_running = 0", "plans.a.max_running: expected a whole number of 1 or more"),
        ("plans.a.max_queued = true", "plans.a.max_queued: expected a whole number"),
        ("plans.a.monthly.tokens = nan", "plans.a.monthly.tokens: expected a number"),
        ("plans.a.monthly.depth = 3", "plans.a.monthly.depth: this is a gauge"),
        ("prices.tokens = 0.1", "prices.tokens: expected a decimal in quotes"),
        ('prices.tokens = "0,1"', "prices.tokens: expected a decimal in quotes"),
        ('allow_origins = ["https://a.example/"]', "is not an origin"),
        ('database = "mysql://u:hunter2@db/x"', "database: expected the path of an SQLite file"),
        ('pipelines = "absent"', "pipelines: no folder 'absent'"),
        ("a = " + "[" * 5000, "nested too deeply"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_names_the_file_and_the_key(read, text, message):
    with pytest.raises(ConfigError, match=rf"stageflow\.toml: .*{re.escape(message)}") as caught:
        read(text)
    assert "hunter2" not in str(caught.value)


def test_secrets_are_the_named_variables_that_are_set(read, monkeypatch):
    monkeypatch.setenv("CONFIG_SET", "value")
    monkeypatch.setenv("CONFIG_UNNAMED", "other")
    assert read('secrets = ["CONFIG_SET", "CONFIG_UNSET"]').secrets() == {"CONFIG_SET": "value"}
    assert read('model.secret = "CONFIG_SET"').secrets() == {"CONFIG_SET": "value"}


def test_the_model_becomes_a_service(read):
    model = '[model]\nbase_url = "http://127.0.0.1/v1"\n'
    assert read(model + 'name = "small"').services()["model"].name == "small"
    with pytest.raises(ConfigError, match="nmae"):
        read(model + 'nmae = "small"').load_stages()


@pytest.fixture
def scanner():
    with isolated_stages():

        @register_stage("ConfigScan")
        class Scan(BaseStage):
            """reserve: {sheets: 1}"""

        yield


@pytest.mark.parametrize(
    ("key", "value", "meant"),
    [
        ("plans.p.limits.counters.sheet", 1, "sheets"),
        ("plans.p.limits.counters.second", 1, "seconds"),
        ("plans.p.monthly.Sheets", 1, "sheets"),
        ("prices.shets", '"1"', "sheets"),
    ],
)
def test_a_misspelt_meter_is_refused(read, scanner, key, value, meant):
    with pytest.raises(ConfigError, match=f"{key}: .*did you mean '{meant}'"):
        read(f"{key} = {value}").load_stages()


def test_a_meter_that_is_only_charged_may_be_limited(read, scanner):
    config = read("plans.p.limits.counters = { stamps = 1, sheets = 2, sheets2 = 3 }")
    config.load_stages()
    assert config.plan("p").policy.limits.counters["stamps"] == 1


def test_a_top_level_key_under_a_table_is_told_where_to_go(read):
    with pytest.raises(ConfigError, match=r"prices.default_plan: .* above the first \[table\]"):
        read('[prices]\ndefault_plan = "free"')


def test_stages_load_once_from_files_and_modules_beside_the_configuration(read, tmp_path):
    (tmp_path / "config_shared.py").write_text(STAGE.format("ConfigShared"))
    (tmp_path / "config_module.py").write_text(STAGE.format("ConfigModule"))
    (tmp_path / "queue.py").write_text("import config_shared" + STAGE.format("ConfigQueue"))
    config = read('stages = ["queue.py", "config_shared.py", "config_module"]')
    with isolated_stages():
        config.load_stages()
        config.load_stages()
        assert {"ConfigShared", "ConfigModule", "ConfigQueue"} <= get_stages().keys()
    assert hasattr(__import__("queue"), "SimpleQueue")


def test_an_error_in_a_stage_file_names_its_line(read, tmp_path):
    (tmp_path / "config_broken.py").write_text("import json\njson.loads(oops)")
    with pytest.raises(ConfigError, match=r"NameError.*oops.*\(config_broken.py, line 2\)"):
        read('stages = ["config_broken.py"]').load_stages()


def test_a_stage_file_that_exits_is_an_error(read, tmp_path):
    (tmp_path / "config_script.py").write_text("import sys\nsys.exit(0)")
    with pytest.raises(ConfigError, match=r"SystemExit: 0 \(config_script.py, line 2\)"):
        read('stages = ["config_script.py"]').load_stages()


def test_a_missing_extra_is_one_line_that_says_what_to_install():
    require("sql", "json")
    with pytest.raises(MissingExtraError, match=r"^[^\n]*pip install '\.\[sql\]'[^\n]*$"):
        require("sql", "json", "config_absent_module")


def test_a_plan_extends_another_key_by_key_and_is_not_public_for_it(read):
    plans = read("""
        [plans.team]
        extends = "pro"
        monthly.pages = 5
        [plans.pro]
        extends = "basic"
        limits.counters.steps = 900
        stages = ["B"]
        [plans.basic]
        public = true
        stages = ["A"]
        limits.counters = { steps = 20, tokens = 7 }
        max_running = 2
        monthly.tokens = 100
    """).plans
    team = plans["team"]
    assert list(plans) == ["team", "pro", "basic"]
    assert team.policy.limits.counters == {"steps": 900, "tokens": 7}
    assert (team.policy.stages, team.max_running) == ({"B"}, 2)
    assert team.monthly == {"tokens": 100, "pages": 5}
    assert [plan.public for plan in plans.values()] == [False, False, True]


def test_an_override_of_null_unsets_a_key(read):
    plan = read("[plans.p]\nmax_running = 2\nmonthly = { tokens = 1, pages = 2 }").plan("p")
    changed = plan.overridden({"max_running": None, "monthly": {"tokens": None}})
    assert (changed.max_running, changed.monthly) == (None, {"pages": 2})


AUTH = '[auth]\nissuer = "a"\naudience = "b"\n'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[plans.a]\nextends = "b"', "plans.a.extends: no plan 'b'"),
        ('[plans.a]\nextends = "a"', "a circle: a extends a"),
        ('plans.a.extends = "b"\nplans.b.extends = "a"', "a extends b extends a"),
        ("[plans.a]\npublic = 1", "plans.a.public: expected true or false"),
        ("[plans.a]\nmax_memory_bytes = 256", "1000000 or more"),
        ('secrets = ["A"]\ntenant_secrets = ["A"]', "one of the host's own"),
        ('tenant_secrets = ["a/b"]', "not a name such as"),
        ('[auth]\nsecret = "S"\nissuer = "a"', "auth.audience: this is needed"),
        (AUTH, "either this or secret"),
        (AUTH + 'secret = "S"\njwks_url = "https://a.test"', "and not both"),
        (AUTH + 'secret = "S"\ndefault_plan = "p"', "auth.default_plan: no plan 'p'"),
        (AUTH + 'secret = "S"\nalgorithm = "none"', "auth.algorithm: unknown key"),
    ],
)
def test_a_mistake_about_tenants_is_named(read, text, cause):
    with pytest.raises(ConfigError, match=re.escape(cause)):
        read(text)


def test_prices_go_from_the_list_to_a_plan_to_a_tenant(read):
    config = read(
        """
        currency = "EUR"
        prices = { pages = "0.015", tokens = "0.000002" }
        plans.basic.monthly.cost = "200.50"
        plans.pro = { extends = "basic", prices.pages = "0.01", prepaid = true }
        plans.team.extends = "pro"
        """
    )
    team = config.plan("team")
    assert (config.currency, team.prepaid, team.monthly) == ("EUR", True, {"cost": 200.5})
    assert config.plan("basic").policy.limits.prices["pages"] == Decimal("0.015")
    tenant = team.overridden({"prices": {"tokens": "0"}, "limits": {"counters": {"cost": "2"}}})
    assert tenant.policy.limits.prices == {"pages": Decimal("0.01"), "tokens": 0}
    assert tenant.policy.limits.counters == {"cost": 2}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('prices.pages = "-1"', "prices.pages: must not be negative"),
        ('prices.cost = "1"', "prices.cost: this meter is money already"),
        ("plans.a.prices.pages = nan", "plans.a.prices.pages: expected a decimal in quotes"),
        ('plans.a.limits.prices.pages = "1"', "plans.a.limits.prices: this table belongs beside"),
        ('plans.a.monthly.cost = "$5"', "plans.a.monthly.cost: expected a decimal"),
        ('plans.a.prepaid = "yes"', "plans.a.prepaid: expected true or false"),
        ('currency = "=1+1"', "currency: expected a code"),
    ],
)
def test_bad_money_names_its_key(read, text, cause):
    with pytest.raises(ConfigError, match=re.escape(cause)):
        read(text)


@pytest.mark.parametrize(
    "limit", ['limits.counters.cost = "1"', "monthly.cost = 9", "prepaid = true"]
)
def test_a_plan_that_limits_cost_needs_a_price_for_each_model(read, limit):
    text = f"""
        models.fast = {{ base_url = "http://localhost/v1", name = "small" }}
        prices.fast_input_tokens = "0.1"
        plans.a.{limit}
    """
    with pytest.raises(ConfigError, match=r"plans\.a: .* 'fast'.* give fast_output_tokens one"):
        read(text).load_stages()
    read(text + 'plans.a.prices.fast_output_tokens = "0"').load_stages()
    read(text + "plans.a.models = []").load_stages()
    with pytest.raises(ConfigError, match=r"allows \[model\], which has no price"):
        default = 'model = { base_url = "http://localhost/v1", name = "any" }'
        read(f"{text}plans.a.models = []\n{default}").load_stages()
