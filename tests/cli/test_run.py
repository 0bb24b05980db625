import json
import os
import pty
import re
import signal

import pytest

from tests.support.command import PATIENCE, Project, stage

START = {"id": "start", "type": "entry"}


def test_a_run_shows_its_steps_its_artifacts_and_its_bill(bot):
    shown = bot.run("run", "pipelines/rules-only.json", "--plan", "basic").stdout
    assert re.search(r"✓ search +SearchKnowledgeBaseStage +1 kb_lookups", shown)
    assert re.search(r"topic +billing", shown)
    assert re.search(r"replies_sent +1 +1 +━+ 100%", shown)
    assert re.search(r"steps +8 +200 ", shown)


def test_json_is_the_result_without_history_and_nothing_that_stages_print(host):
    result = host.json("run", host.chain(stage("a", "Spend", tokens=60)))
    assert result.keys() == {"status", "result", "artifacts", "meters", "context", "waiting"}
    assert (result["status"], result["meters"]["tokens"]) == ("completed", 60)


def test_a_budget_stop_exits_3_with_what_was_spent(host):
    graph = host.chain(stage("a", "Spend", tokens=60), stage("b", "Spend", tokens=60))
    shown = host.run("run", graph, "--plan", "small", exits=3).stdout
    assert "tokens would reach 120, and the plan allows 100" in shown
    assert re.search(r"tokens +60 +100 ", shown)
    assert host.json("run", graph)["meters"]["tokens"] == 120  # no plan, so no limits


def test_a_terminal_cannot_forge_the_exit_code(host):
    forged = {"id": "end", "type": "terminal", "result": {"status": "budget_exceeded"}}
    graph = host.write("graph.json", {"entry": "end", "nodes": [forged]})
    assert "Completed" in host.run("run", graph).stdout


def test_a_failure_exits_1_with_its_place_and_the_bill_so_far(host):
    graph = host.chain(stage("a", "Spend", tokens=60), stage("b", "FailStage", message="boom"))
    result = host.json("run", graph, exits=1)
    assert (result["status"], result["node"]) == ("failed", "b")
    assert (result["error"], result["meters"]["tokens"]) == ("RuntimeError: boom", 60)
    assert re.search(r"(?s)Failed at b.*boom.*tokens +60", host.run("run", graph, exits=1).stdout)


def test_a_secret_is_masked_in_the_error_and_its_traceback(host):
    host.env["CLI_TEST_KEY"] = "canary-31337"
    done = host.run("run", host.chain(stage("a", "Leak")), "--traceback", exits=1)
    assert "was refused" in done.stdout
    assert "host_stages.py" in done.stderr
    assert "canary" not in done.stdout + done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_exits_130_with_the_attempt_in_flight_billed(host, number):
    with host.start("run", host.chain(stage("a", "Hang")), "--json") as process:
        host.wait_for("hanging", process)
        process.send_signal(number)
        result = json.loads(process.communicate(timeout=PATIENCE)[0])
    assert (process.returncode, result["status"]) == (130, "interrupted")
    assert result["meters"]["tokens"] == 7


def test_an_invalid_graph_is_refused_before_anything_runs(bot):
    refusal = bot.refusal("run", "pipelines/batch-triage.json", "--plan", "basic")
    assert "per_ticket: node type 'map' is not allowed by the policy" in refusal


def test_streamed_pieces_are_joined_into_lines(host):
    graph = host.chain(stage("a", "Stream", pieces=["Hel", "lo,\r", "\nwor", "ld"]))
    assert "│ Hello,\n  │ world\n  ✓ a" in host.run("run", graph).stdout


def test_a_long_run_counts_the_steps_that_it_does_not_show(host):
    graph = host.chain(*(stage(f"n{i}", "SetValueStage", value=i) for i in range(250)))
    shown = host.run("run", graph).stdout
    assert (shown.count("SetValueStage"), "50 more steps" in shown) == (200, True)


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_tenants_text_is_never_markup_or_an_escape(host, options):
    text = "[bold]x[/nope] :smile: \x1b[2J\x9b1m\u202e\rforged"
    graph = host.chain(
        stage("[bold]x[/nope] :smile:", "SetValueStage", out="kept", value=text),
        stage("log", "LogStage", message=text),
        stage("stream", "Stream", pieces=[text]),
        artifacts=["kept"],
        metadata={"title": text},
    )
    shown = host.run("run", graph, *options).stdout
    assert shown.count("[bold]x[/nope] :smile:") == (2 if options else 5)
    assert not re.search("[\x1b\x9b\u202e]|\nforged", shown)


def test_variables_are_json_or_else_text(host):
    graph = host.chain(dict(START), variables={"order": "string"})
    file = host.write("vars.json", '\ufeff{"n": 1,\r\n "город": "Тверь"}')
    typed = ["n=2", "zip=01234", "order=1001", "xs=[1, true]", "s=[urgent] a=b", 'q="7"', "e="]
    result = host.json("run", graph, "--vars", file, *(f"--var={text}" for text in typed))
    assert result["context"]["vars"] == {
        "n": 2,
        "город": "Тверь",
        "zip": "01234",
        "order": "1001",
        "xs": [1, True],
        "s": "[urgent] a=b",
        "q": "7",
        "e": "",
    }


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["absent.json"], "absent.json: No such file"),
        (["broken.json"], "line 2, column 9"),
        (["twice.json"], "'nodes'"),
        (["list.json"], "list.json"),
        (["graph.json", "--plan", "huge"], "no plan 'huge' (plans: small, large)"),
        (["graph.json", "--config", "absent.toml"], "absent.toml: No such file"),
        (["graph.json", "--stages", "absent"], "No module named 'absent'"),
        (["graph.json", "--var", "x"], "--var x: expected NAME=VALUE"),
        (["graph.json", "--var", "a b=1"], "'a b' cannot name a variable"),
        (["graph.json", "--var", 'x={"a": 1'], "line 1, column 8"),
        (["graph.json", "--vars", "list.json"], "list.json: expected a JSON object"),
        (["graph.json", "--vars", "broken.json"], "broken.json"),
    ],
)
def test_a_mistake_exits_2_and_names_its_cause(host, words, cause):
    host.chain(dict(START))
    host.write("broken.json", '{"nodes":\n  [1, 2 3]}')
    host.write("twice.json", '{"nodes": [], "nodes": []}')
    host.write("list.json", "[]")
    assert cause in host.refusal("run", *words)


def test_a_variable_of_the_wrong_type_is_a_mistake_and_not_a_failure(bot):
    variables = bot.write("vars.json", {"ticket_id": 1001})
    refusal = bot.refusal("run", "pipelines/rules-only.json", "--vars", variables, "--json")
    assert "vars.ticket_id: expected string, got int" in refusal


def test_with_no_configuration_the_built_in_stages_run(tmp_path):
    project = Project(tmp_path)
    graph = project.chain(stage("a", "IncrementStage", out="n", current=41), artifacts=["n"])
    assert project.json("run", graph)["artifacts"] == {"n": 42}


def test_a_wrong_answer_is_asked_again(bot):
    answers = '{"approved": "maybe"}\n{"approved": tru\n\nyes\n'
    done = bot.run("run", "pipelines/agent-review.json", "--json", stdin=answers)
    assert json.loads(done.stdout)["result"] == {"status": "answered"}
    assert "expected bool, got str" in done.stderr
    assert "line 1, column 14" in done.stderr


def test_a_stages_question_of_one_field_takes_its_bare_value(host):
    graph = host.chain(stage("a", "AskName", out="name"), artifacts=["name"])
    assert host.json("run", graph, stdin="42\n")["artifacts"] == {"name": "42"}


def test_with_nobody_to_answer_other_branches_finish_and_it_exits_4(host):
    nodes = [
        {"id": "both", "type": "parallel", "branches": ["ask", "nap"]},
        {"id": "ask", "type": "wait", "input": "go"},
        {**stage("nap", "SleepStage", seconds=0.3), "next": "pay"},
        stage("pay", "Spend", tokens=5),
    ]
    result = host.json("run", host.write("g.json", {"entry": "both", "nodes": nodes}), exits=4)
    assert (result["status"], result["waiting"]["node"]) == ("waiting", "ask")
    assert result["meters"]["tokens"] == 5


def test_a_question_that_times_out_lets_the_command_end(host):
    wait = {"id": "ask", "type": "wait", "input": "go", "timeout": 0.2, "on_timeout": "end"}
    with host.start("run", host.chain(wait)) as process:  # its input stays open and silent
        assert process.wait(PATIENCE) == 0
        assert "no go came in time" in process.stdout.read().decode()


def test_on_a_real_terminal_it_asks_and_then_gives_the_cursor_back(bot):
    bot.env["TERM"] = "xterm"
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with bot.start("run", "pipelines/agent-review.json", **streams) as process:
        os.close(theirs)
        shown = _read_until(ours, b"> ")
        os.write(ours, b'{"approved": false}\n')
        shown += _read_until(ours, b"peak_frame_bytes")
        assert process.wait(PATIENCE) == 0
    os.close(ours)
    assert b"escalated" in shown
    assert shown.count(b"\x1b[?25l") == shown.count(b"\x1b[?25h")


def _read_until(descriptor, wanted):
    shown = b""
    while wanted not in shown:
        shown += os.read(descriptor, 4096)
    return shown


def test_a_stage_that_exits_fails_the_run_and_is_billed(host):
    ending = host.json("run", host.chain(stage("a", "Quit")), exits=1)
    assert (ending["error"], ending["meters"]["tokens"]) == (
        "RuntimeError: a: the stage called sys.exit(0)",
        3,
    )


def test_warnings_come_before_the_run_except_for_variables_that_it_is_given(host):
    graph = host.chain(stage("a", "SetValueStage", value="{{x}}"), artifacts=["given", "absent"])
    warned = host.run("run", graph, "--var", "given=1").stderr
    assert "is not filled in" in warned
    assert "variable 'absent'" in warned
    assert "variable 'given'" not in warned


def test_a_project_with_no_stages_is_told_how_to_name_them(tmp_path):
    project = Project(tmp_path)
    assert "--stages" in project.refusal("run", project.chain(stage("a", "ReadInvoice")))


def test_a_plans_misspelt_stage_is_pointed_out(host):
    host.write("other.toml", 'plans.p.stages = ["Spned"]')
    options = ("--config", "other.toml", "--plan", "p", "--stages", "host_stages.py")
    refusal = host.refusal("run", host.chain(stage("a", "Spend", tokens=1)), *options)
    assert "allows 'Spned', and no stage has that name (did you mean 'Spend'?)" in refusal
