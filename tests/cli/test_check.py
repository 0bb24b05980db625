import json
import re
import subprocess

from tests.support.command import PATIENCE, Project, stage


def test_a_plan_refuses_a_node_type(bot):
    shown = bot.run("check", "pipelines/batch-triage.json", "--plan", "basic", exits=2).stdout
    assert "per_ticket: node type 'map' is not allowed by the policy" in shown


def test_problems_in_russian(bot):
    words = ("check", "pipelines/batch-triage.json", "--plan", "basic", "--locale", "ru")
    assert "per_ticket: тариф не разрешает узлы типа «Цикл»" in bot.run(*words, exits=2).stdout


def test_the_example_has_no_problems_under_its_default_plan(bot):
    verdicts = bot.json("check", *sorted(bot.folder.glob("pipelines/*.json")))
    assert [(verdict["valid"], verdict["problems"]) for verdict in verdicts] == [(True, [])] * 6


def test_the_estimate_stands_beside_the_limits(host):
    graph = host.chain(stage("a", "Spend", tokens=30), stage("b", "Spend", tokens=40))
    assert re.search(r"tokens +70 +70 +100", host.run("check", graph, "--plan", "small").stdout)


def test_every_problem_of_every_file_is_listed(host):
    good = host.chain(stage("a", "Spend", tokens=1))
    nodes = [{**stage("a", "Spnd"), "next": "zz"}]
    bad = host.write("bad.json", {"entry": "a", "nodes": nodes})
    files = [host.write("broken.json", "{"), bad, "absent.json", good]
    verdicts = host.json("check", *files, exits=2)
    assert [(v["file"], v["valid"]) for v in verdicts] == [(f, f == good) for f in files]
    shown = host.run("check", *files, exits=2).stdout
    for cause in ("line 1, column 2", "next 'zz' not found", "'Spend'", "No such file"):
        assert cause in shown


def test_warnings_alone_exit_0(host):
    nodes = [{"id": "a", "type": "terminal"}, {"id": "lost", "type": "terminal"}]
    shown = host.run("check", host.write("g.json", {"entry": "a", "nodes": nodes})).stdout
    assert "valid, 1 warning" in shown


def test_stages_and_schema_show_only_what_the_plan_allows(bot):
    listed = bot.run("stages", "--plan", "basic", "--locale", "ru").stdout
    assert "SendReplyStage(ticket_id, reply) → message_id  reserves replies_sent" in listed
    assert "Отправить ответ клиенту" in listed
    assert "Llm" not in listed
    assert "LlmReplyStage" in bot.json("stages")["stages"]
    schema = bot.run("schema", "--plan", "basic").stdout
    assert "$schema" in json.loads(schema)
    assert ("SendReplyStage" in schema, "Llm" in schema) == (True, False)


def test_help_shows_no_value_for_a_flag(tmp_path):
    shown = Project(tmp_path).run("token", "create", "--help").stdout
    assert "--operator" in shown
    assert "bool" not in shown


def test_init_writes_a_project_that_runs_and_overwrites_nothing(tmp_path):
    outside = Project(tmp_path)
    outside.run("init", "my bot")
    result = Project(tmp_path / "my bot").json("run", "pipelines/support-bot.json", "--plan", "pro")
    assert (result["result"], result["meters"]["kb_lookups"]) == ({"status": "answered"}, 1)

    outside.write("stages.py", "mine")
    assert "already has stages.py" in outside.refusal("init", ".")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["my bot", "stages.py"]
    assert (tmp_path / "stages.py").read_text() == "mine"


def test_running_the_example_loads_no_optional_library(bot):
    bot.env["PYTHONPROFILEIMPORTTIME"] = "1"
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with bot.start("run", "pipelines/support-bot.json", "--json", **streams) as process:
        imports = process.communicate(timeout=PATIENCE)[1].decode()
    assert process.returncode == 0 and "Traceback" not in imports
    loaded = set(re.findall(r"\| +(\w+)$", imports, re.MULTILINE))
    assert "typer" in loaded
    assert not loaded & {"openai", "sqlalchemy", "starlette", "dbos", "opentelemetry", "rich"}


def test_the_estimate_and_the_bill_show_every_digit_of_the_cost(host):
    config = 'stages = ["host_stages.py"]\nprices.tokens = "0.00000001"\n'
    host.write("stageflow.toml", config + 'plans.small.limits.counters.cost = "0.5"')
    graph = host.chain(stage("a", "Spend", tokens=30))
    shown = host.run("check", graph, "--plan", "small").stdout
    assert re.search(r"cost +0\.0000003 +0\.0000003 +0\.50", shown)
    assert re.search(r"cost +0\.0000003 ", host.run("run", graph).stdout)
