import asyncio
import shlex
import signal

import pytest

from stageflow import Pipeline, Session, SQLiteStore
from stageflow.cli.stores import store_words
from tests.support.command import PATIENCE, stage

REVIEW = "pipelines/agent-review.json"
STORED = ("--store", "runs.db", "--id", "r1")
RESUME = ("resume", "r1")
FLAKY = """
from pathlib import Path
from stageflow import BaseStage, register_stage

@register_stage("Flaky")
class Flaky(BaseStage):
    async def run(self):
        is_first = not Path("tried").exists()
        Path("tried").write_text(f"{self.tenant.id} {self.tenant.plan}")
        assert not is_first
"""


def suggestion(shown):
    """The command that the output ends with, less the program's name."""
    return shlex.split(shown.splitlines()[-1])[1:]


def test_a_wait_exits_4_and_prints_a_command_that_answers_it(bot):
    shown = bot.run("run", REVIEW, "--store", "my runs.db", exits=4).stdout
    result = bot.json(*suggestion(shown))
    assert result["result"] == {"status": "answered"}
    assert (result["meters"]["kb_lookups"], result["meters"]["replies_sent"]) == (1, 1)


def test_runs_are_listed_and_resumed_on_each_database(bot, database_url):
    store = ("--store", database_url)
    run_id = bot.json("run", REVIEW, *store, exits=4)["id"]
    bot.run("run", "pipelines/rules-only.json", *store)
    assert "approval at review, until" in bot.run("runs", *store).stdout
    assert [run["id"] for run in bot.json("runs", *store, "--status", "waiting")] == [run_id]
    latest = bot.run("runs", *store, "--limit", "1").stdout
    assert run_id not in latest and "and older runs" in latest
    result = bot.json("resume", run_id, *store, "--answer", '{"approved": false}')
    assert result["result"] == {"status": "escalated"}


def test_a_mistake_leaves_the_run_waiting(bot):
    bot.run("run", REVIEW, *STORED, exits=4)
    yes = ("--answer", '{"approved": true}')
    assert "expected bool" in bot.refusal("resume", "r1", "--answer", '{"approved": 1}')
    assert "no open request 'x'" in bot.refusal("resume", "r1", "--request", "x", *yes)
    assert "gold" in bot.refusal("resume", "r1", "--plan", "gold", *yes)
    assert "no run 'r2'" in bot.refusal("resume", "r2", *yes)
    assert "already used" in bot.refusal("run", REVIEW, *STORED, "--json")
    bot.run("resume", "r1", exits=4)
    bot.run("resume", "r1", *yes)
    assert "completed" in bot.refusal("resume", "r1", *yes)


def test_each_pass_of_a_map_is_answered_by_its_id(host):
    each = {"id": "each", "type": "map", "items": "[1, 2]", "mode": "parallel", "body": "ask"}
    nodes = [
        {**each, "collect": {"n": "ns"}},
        {"id": "ask", "type": "wait", "input": "number", "outputs": {"n": "n"}},
    ]
    graph = host.write("g.json", {"entry": "each", "nodes": nodes})
    second = host.json("run", graph, *STORED, exits=4)["waiting"]["requests"][1]["id"]
    assert "name one with --request" in host.refusal(*RESUME, "--answer", '{"n": 0}')
    host.run(*RESUME, "--request", second, "--answer", '{"n": 20}', exits=4)
    assert host.json(*RESUME, "--answer", '{"n": 10}')["context"]["vars"]["ns"] == [10, 20]


def test_a_wait_past_its_deadline_times_out_on_resume(host):
    wait = {"id": "ask", "type": "wait", "input": "go", "timeout": 0.05, "on_timeout": "end"}
    # On a slow disk the deadline may pass before the first process lets go of the run.
    with host.start("run", host.chain(wait), *STORED) as process:
        shown = process.communicate(timeout=PATIENCE)[0].decode()
    if process.returncode == 4:
        shown = host.run(*RESUME).stdout
    assert "no go came in time" in shown


def test_a_stages_question_is_still_asked_at_the_terminal(host):
    graph = host.chain(stage("a", "AskName", out="name"), artifacts=["name"])
    assert host.json("run", graph, *STORED, stdin="blue\n")["artifacts"] == {"name": "blue"}


def test_a_budget_stop_goes_on_under_a_larger_plan(host):
    graph = host.chain(stage("a", "Spend", tokens=60), stage("b", "Spend", tokens=60))
    shown = host.run("run", graph, *STORED, "--plan", "small", exits=3).stdout
    assert suggestion(shown) == ["resume", "r1", "--plan", "PLAN"]
    assert host.json("resume", "r1", "--plan", "large")["meters"]["tokens"] == 120


def test_a_run_goes_on_under_its_last_plan_and_not_the_default(host):
    plans = (host.folder / "stageflow.toml").read_text()
    host.write("stageflow.toml", f'default_plan = "large"\n{plans}')
    wait = {"id": "w", "type": "wait", "input": "go"}
    graph = host.chain(stage("a", "Spend", tokens=600), wait, stage("b", "Spend", tokens=600))
    host.run("run", graph, *STORED, "--plan", "small", exits=3)
    assert host.json(*RESUME, exits=3)["result"]["limit"] == 100
    host.run(*RESUME, "--plan", "large", exits=4)
    assert host.json(*RESUME, "--answer", "{}", exits=3)["result"]["limit"] == 1000

    (host.folder / "stageflow.toml").unlink()
    stages = ("--stages", "host_stages.py")
    assert "was under plan 'large', which is not configured" in host.refusal(*RESUME, *stages)
    assert host.json(*RESUME, *stages, "--no-plan")["meters"]["tokens"] == 1200


def test_a_run_that_was_started_from_python_needs_a_plan_named_or_a_default(host):
    pipeline = Pipeline.from_file(
        host.folder / host.chain({"id": "w", "type": "wait", "input": "go"})
    )
    with SQLiteStore(host.folder / "runs.db") as store:
        asyncio.run(Session("r1", pipeline, store=store).run())
    assert "names no plan: give --plan (one of small, large)" in host.refusal(*RESUME)
    plans = (host.folder / "stageflow.toml").read_text()
    host.write("stageflow.toml", f'default_plan = "small"\n{plans}')
    host.run(*RESUME, "--answer", "{}")
    with SQLiteStore(host.folder / "runs.db") as store:
        assert [run.status for run in asyncio.run(store.runs())] == ["completed"]


def test_a_stages_question_with_nobody_to_answer_prints_a_command_that_asks_again(host):
    graph = host.chain(stage("a", "AskName", out="name"), artifacts=["name"])
    shown = host.run("run", graph, *STORED, exits=4).stdout
    assert host.json(*suggestion(shown), stdin="blue\n")["artifacts"] == {"name": "blue"}


def test_a_run_with_no_plan_prints_a_command_that_goes_on_with_none(host):
    shown = host.run(
        "run", host.chain({"id": "w", "type": "wait", "input": "go"}), *STORED, exits=4
    )
    assert host.json(*suggestion(shown.stdout))["status"] == "completed"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_run_that_was_cut_off_goes_on_and_only_a_crash_needs_takeover(host, number):
    graph = host.chain(stage("a", "Spend", tokens=60), stage("b", "Hang"))
    with host.start("run", graph, *STORED) as process:
        host.wait_for("hanging", process)
        process.send_signal(number)
        process.communicate(timeout=PATIENCE)
    takeover = ["--takeover"] if number == signal.SIGKILL else []
    if takeover:
        assert "--takeover" in host.refusal(*RESUME)
    assert host.json(*RESUME, *takeover)["meters"]["tokens"] == 60 + 7 + 7


def test_a_missing_or_foreign_store_is_refused_and_left_alone(host):
    assert "there is no store at runs.db" in host.refusal("runs")
    assert not (host.folder / "runs.db").exists()
    notes = host.write("notes.txt", "not a database, and long enough to have a header")
    graph = host.chain(stage("a", "Spend", tokens=1))
    assert "notes.txt" in host.refusal("run", graph, "--store", notes, "--json")
    assert (host.folder / notes).read_text().startswith("not a database")


@pytest.mark.parametrize(
    ("url", "printed"),
    [
        ("postgresql://app:s3:cr@t@db/runs", "postgresql://app:...@db/runs"),
        ("postgresql://db:5432/runs?password=s3&a=b", "postgresql://db:5432/runs?password=...&a=b"),
    ],
)
def test_a_printed_command_holds_no_password(url, printed):
    assert store_words(url) == ["--store", printed]


def test_a_failed_run_is_retried_by_the_command_that_it_prints(host):
    host.write("flaky.py", FLAKY)
    document = host.chain(stage("a", "Spend", tokens=5), stage("b", "Flaky"))
    options = (*STORED, "--stages", "flaky.py", "--plan", "small", "--tenant", "acme")
    shown = host.run("run", document, *options, exits=1).stdout
    assert "unless it is retried" in host.refusal(*RESUME)
    result = host.json(*suggestion(shown))
    assert (result["status"], result["meters"]["tokens"]) == ("completed", 5)
    assert (host.folder / "tried").read_text() == "acme small"


def test_a_sleep_and_a_question_say_what_they_wait_for(host):
    ask = {"id": "ask", "type": "wait", "input": "ok", "prompt": "Refund?", "show": ["amount"]}
    document = host.chain(ask, {"id": "nap", "type": "sleep", "for": "3d"})
    shown = host.run("run", document, *STORED, "--var", "amount=80", exits=4).stdout
    assert "│ Refund?" in shown and "│ amount = 80" in shown
    shown = host.run(*RESUME, "--answer", "{}", "--by", "ann", exits=4).stdout
    assert "nap sleeps until" in shown and suggestion(shown)[:2] == [*RESUME]
    assert "time at nap, until" in host.run("runs").stdout
    with SQLiteStore(host.folder / "runs.db") as store:
        assert asyncio.run(Session.stored_answerers(store, "r1"))[0]["by"] == "ann"
