"""The list of questions, and the page that a link opens."""

from html.parser import HTMLParser

import pytest

from stageflow.server.api.approval import form
from stageflow.server.api.approval.words import WORDS
from tests.server.automations.host import local
from tests.server.deployment import at_once, eventually
from tests.server.graphs import chain, each, stage, wait

HOSTILE = """</textarea></h1><script>alert("1")</script><img src=x onerror='y'>&amp;{title}"""
once = pytest.mark.parametrize("server", ["one_process"], indirect=True)


class Page(HTMLParser):
    def __init__(self, response):
        super().__init__()
        self.status, self.tags, self.names, self.text = response.status_code, set(), [], ""
        assert response.headers["Content-Type"] == "text/html; charset=utf-8"
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]
        self.feed(response.text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag in ("input", "textarea"):
            self.names.append(dict(attributes)["name"])

    def handle_data(self, data):
        self.text += data


def ask(server, client, graph, **body):
    """The run's id and the path of its first question's link."""
    run_id = client.start(graph, **body)
    return run_id, local(server.receiver.awaited(client, "question.opened")[0]["link"])


def listed(client, **query):
    return client.ok("GET", "/api/questions", params=query)


def test_open_questions_are_listed_across_runs_oldest_first(server, client):
    graph = chain(wait(prompt="Refund?", show=["order"], timeout="1d", on_timeout="end"))
    runs = [client.run(graph, vars={"order": "x" * 300 * n}) for n in range(3)]
    approver = server.client(tenant=client.tenant, role="approver")
    first = listed(approver, limit=2)
    rest = listed(approver, cursor=first["next"])
    assert rest["next"] is None
    for run, question in zip(runs, first["questions"] + rest["questions"], strict=True):
        (request,) = run["requests"]
        del request["path"], question["opened"]
        assert question == {**request, "run": run["id"], "name": None}
    approver.answer(runs[0]["id"], "approval", {"ok": True}).raise_for_status()
    client.control(runs[1]["id"], "stop")
    assert [question["run"] for question in listed(approver)["questions"]] == [runs[2]["id"]]
    assert listed(server.client()) == {"questions": [], "next": None}


@once
def test_large_questions_come_in_short_pages_and_short_notices(server, client):
    client.run(each("[1, 2, 3]", wait(show=["text"])), vars={"text": "x" * 600_000})
    first = listed(client)
    assert [len(first["questions"]), len(listed(client, cursor=first["next"])["questions"])] == [
        2,
        1,
    ]
    told = server.receiver.awaited(client, "question.opened", 3)
    assert all(data["shown"] is None and data["link"] for data in told)


def test_a_link_shows_its_question_and_takes_one_answer(server, client, stranger):
    graph = chain(wait(prompt="Refund?", show=["order"])) | {"variables": {"approved": "bool"}}
    run_id, link = ask(server, client, graph, vars={"order": {"total": 40}, "salary": 777})
    before = client.until(run_id, status="waiting")
    page = Page(stranger.get(link))
    assert "Refund?" in page.text and "Total40" in page.text and "777" not in page.text
    assert page.names == ["ok", "ok"]
    assert "Отправить" in Page(stranger.get(link, headers={"Accept-Language": "ru-RU"})).text
    stranger.get(link, params={"ok": "true"})
    assert "This needs an answer" in Page(stranger.post(link)).text
    assert client.state(run_id) == before
    sent = at_once(4, lambda _: Page(stranger.post(link, data={"ok": "false"})))
    assert sorted(page.status for page in sent) == [200, 410, 410, 410]
    assert client.until(run_id, outcome="completed")["vars"]["approved"] is False
    assert client.ok("GET", f"/api/run/{run_id}/answers")["answers"][0]["by"] == "link"
    used = Page(stranger.get(link))
    assert used.status == 410 and "closed" in used.text and "Refund" not in used.text


@once
def test_a_link_that_is_forged_or_late_is_dead(server, client, stranger):
    run_id, link = ask(server, client, chain(wait(timeout=0.3, on_timeout="end")))
    client.until(run_id, outcome="completed")
    for path, status, words in ((link, 410, "run out"), (link[:-2] + "-_", 404, "not valid")):
        for response in (stranger.get(path), stranger.post(path, data={"ok": "true"})):
            assert response.status_code == status and words in Page(response).text


@once
def test_users_text_stays_text(server, client, stranger):
    node = wait(prompt=HOSTILE, show=["a"], outputs={HOSTILE: "said", "count": "count"})
    graph = chain(node) | {"variables": {"said": "string", "count": "int"}}
    run_id, link = ask(server, client, graph, vars={"a": {HOSTILE: [HOSTILE]}})
    shown = Page(stranger.get(link))
    sent_back = Page(stranger.post(link, data={"field-0": HOSTILE, "count": HOSTILE}))
    assert (shown.text.count(HOSTILE), sent_back.text.count(HOSTILE)) == (4, 5)
    assert (shown.tags | sent_back.tags).isdisjoint({"script", "img"})
    assert sent_back.status == 400 and "whole number" in sent_back.text
    assert stranger.post(link, data={"field-0": HOSTILE, "count": "07"}).status_code == 200
    variables = client.until(run_id, outcome="completed")["vars"]
    assert (variables["said"], variables["count"]) == (HOSTILE, 7)


@once
def test_an_answer_that_the_run_cannot_use_comes_back_with_the_cause(server, client, stranger):
    graph = chain(wait(outputs={"share.$": "100 / output.people"}))
    run_id, link = ask(server, client, graph)
    refused = Page(stranger.post(link, data={"people": "0"}))
    assert refused.status == 400 and "zero" in refused.text
    assert stranger.post(link, data={"people": "4"}).status_code == 200
    assert client.until(run_id, outcome="completed")["vars"]["share"] == 25


def test_a_stages_question_has_a_link_too(server, client, stranger):
    run_id, link = ask(server, client, chain(stage("Ask", {"text": "text"})))
    assert stranger.post(link, data={"text": "true\r\n12"}).status_code == 200
    assert client.until(run_id, outcome="completed")["vars"]["text"] == "true\n12"


def test_each_of_a_runs_questions_is_told_once_and_answered_by_its_own_link(
    server, client, stranger
):
    run_id = client.start(each("[1, 2, 3, 4, 5, 6, 7, 8]", wait(show=["item"])))
    told = server.receiver.awaited(client, "question.opened", 8)
    assert sorted(data["shown"]["item"] for data in told) == list(range(1, 9))
    sent = at_once(7, lambda n: stranger.post(local(told[n]["link"]), data={"ok": "true"}))
    assert [response.status_code for response in sent] == [200] * 7
    client.until(run_id, status="waiting")
    assert [question["id"] for question in listed(client)["questions"]] == [told[7]["id"]]
    assert stranger.post(local(told[7]["link"]), data={"ok": "true"}).status_code == 200
    server.receiver.awaited(client, "run.completed")
    eventually(lambda: not server.rows("SELECT 1 FROM stageflow_notices"))
    assert len(server.receiver.of(client, "question.opened")) == 8


@pytest.mark.parametrize(
    ("schema", "sent", "expected"),
    [
        (None, [], None),
        ("str", [("answer", " 12 ")], " 12 "),
        ({"a": "any", "b": "any"}, [("a", "true"), ("a", ""), ("b", "")], {"a": True, "b": ""}),
        ({"a": "any"}, [("a", "null and void")], {"a": "null and void"}),
        ({"a": "any"}, [("a", "false"), ("a", "too dear")], "one_only"),
        ({"a": "any"}, [("a", " ")], "needed"),
        ({"a": "string"}, [("a", "true")], {"a": "true"}),
        ({"a": "bool"}, [("a", "maybe")], "needed"),
        ({"a": "bool | None", "b": "int | null"}, [], {"a": None, "b": None}),
        ({"a": "string?", "b": "bool?", "c": "int?"}, [], {"a": None, "b": None, "c": None}),
        ({"a": "string?", "b": "bool?"}, [("a", "Fine"), ("b", "true")], {"a": "Fine", "b": True}),
        ({"a": "'low' | 'high'"}, [("a", "high")], {"a": "high"}),
        ({"a": "number"}, [("a", ".5")], {"a": 0.5}),
        ({"a": "float"}, [("a", "NaN")], "not_number"),
        ({"a": "int"}, [("a", "1e999999")], "not_whole"),
        ({"a": "int"}, [("a", "1.5")], "not_whole"),
        ({"a": ["str"]}, [("a", "x\r\n\r\n y")], {"a": ["x", "y"]}),
        ({"a": {"b": "int"}}, [("a", '{"b": 1}')], {"a": {"b": 1}}),
        ({"a": "Order"}, [("a", "{")], "not_json"),
    ],
)
def test_a_form_gives_values_of_the_declared_types(schema, sent, expected):
    fields, words = form.fields_of(schema), WORDS["en"]
    payload = form.fill(fields, sent, words)
    problem = words._asdict().get(expected) if isinstance(expected, str) else None
    assert fields[0].problem == problem
    assert problem or payload == expected
