"""The official MCP client, through every tool and on both transports."""

import asyncio
import json
import re
import shutil
import sys
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from stageflow import Pipeline, Policy
from stageflow.document import NODE_CLASSES
from stageflow.server.api.mcp import guide, search
from stageflow.server.api.mcp.tools import TOOLS
from tests.server.graphs import chain, each, put, spend, wait


class Agent:
    def __init__(self, client):
        self.client, self.used = client, set()

    async def text(self, tool, /, is_error=False, **arguments):
        self.used.add(tool)
        result = await self.client.call_tool(tool, arguments)
        (content,) = result.content
        assert result.is_error == is_error, content.text
        return content.text

    async def json(self, tool, /, **arguments):
        return json.loads(await self.text(tool, **arguments))

    async def refusal(self, tool, /, **arguments):
        return await self.text(tool, is_error=True, **arguments)

    async def tools(self):
        return {tool.name for tool in (await self.client.list_tools()).tools}


@asynccontextmanager
async def over_http(client, mode="auto", **headers):
    async with httpx2.AsyncClient(headers={**client.headers, **headers}, timeout=90) as http:
        transport = streamable_http_client(f"{client.base_url}/mcp", http_client=http)
        async with Client(transport, mode=mode) as connected:
            yield Agent(connected)


def as_agent(connection, script):
    async def main():
        async with connection as agent:
            return await script(agent)

    return asyncio.run(main())


async def use_every_tool(agent):
    assert "## Your plan: pro" in await agent.text("read_guide")
    assert (await agent.text("search_stages", query="spending tokens")).startswith("Spend: ")

    slip = await agent.json("validate_pipeline", pipeline=chain(put("a", "lenght('x')")))
    assert not slip["valid"] and "unknown function 'lenght'" in slip["errors"][0]["message"]
    graph = chain(spend(reserve=7), wait(prompt="Go?"), put("n", "vars.n + 1"), artifacts=["n"])
    checked = await agent.json("validate_pipeline", pipeline=json.dumps(graph))
    assert checked["warnings"] == [] and checked["estimate"]["tokens"] == {
        "at_least": 7,
        "at_most": 7,
    }

    assert await agent.json("save_pipeline", name="a", pipeline=graph) == {
        "name": "a",
        "version": 1,
    }
    assert (await agent.json("read_pipeline"))["names"] == ["a"]
    assert (await agent.json("read_pipeline", name="a"))["pipeline"] == graph

    asked = await agent.json("run_pipeline", name="a", vars={"n": 1})
    (question,) = asked["questions"]
    assert (asked["status"], question["prompt"]) == ("waiting", "Go?")
    run = {"run_id": asked["run_id"]}
    done = await agent.json("answer_question", **run, input=question["input"], payload={"ok": True})
    assert (done["status"], done["artifacts"], done["spent"]["tokens"]) == (
        "completed",
        {"n": 2},
        7,
    )
    seen = await agent.json("read_run", **run, with_vars=True)
    assert seen == {**done, "vars": {"n": 2, "approved": True}}

    other = await agent.json("run_pipeline", pipeline=chain(wait()))
    assert (await agent.json("stop_run", run_id=other["run_id"]))["status"] == "stopped"
    assert agent.used == await agent.tools() == TOOLS.keys()
    return done


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_every_tool_over_http(server, client, mode):
    done = as_agent(over_http(client, mode), use_every_tool)
    assert client.state(done["run_id"])["outcome"] == "completed"
    assert client.usage()["tokens"]["spent"] == 7


def test_every_tool_on_stdio(tmp_path):
    shutil.copytree(Path(__file__).with_name("host"), tmp_path, dirs_exist_ok=True)
    (tmp_path / "tuning.py").write_text("print('what a module prints is no part of the protocol')")
    words = [
        "-m",
        "stageflow",
        "mcp",
        "--config",
        str(tmp_path / "stageflow.toml"),
        "--plan",
        "pro",
    ]

    @asynccontextmanager
    async def on_stdio():
        command = StdioServerParameters(command=sys.executable, args=words, cwd=tmp_path)
        async with Client(command) as connected:
            yield Agent(connected)

    as_agent(on_stdio(), use_every_tool)
    assert [file.name for file in tmp_path.glob("*.db")] == ["stageflow-mcp.db"]


def test_the_guide_and_the_stages_are_the_plans(one_process):
    async def script(agent):
        text = await agent.text("read_guide")
        assert "tokens 100" in text and "terminal:" in text and "map:" not in text
        assert "Leak" not in await agent.text("search_stages") + await agent.text(
            "search_stages", query="Leak"
        )
        refusal = await agent.refusal("run_pipeline", pipeline=chain(wait()))
        assert "тариф не разрешает узлы типа" in refusal
        stopped = await agent.json("run_pipeline", pipeline=chain(spend(reserve=101)))
        assert (stopped["status"], stopped["result"]["meter"]) == ("budget_exceeded", "tokens")

    as_agent(over_http(one_process.client("basic"), **{"accept-language": "ru"}), script)


def test_a_tool_keeps_the_rule_of_its_route(one_process):
    author = one_process.client()
    run_id = author.run(chain(wait()), vars={"salary": 1})["id"]
    answer = {"run_id": run_id, "input": "approval", "payload": {"ok": True}}

    async def viewer(agent):
        assert await agent.tools() == {
            "read_guide",
            "search_stages",
            "validate_pipeline",
            "read_pipeline",
            "read_run",
        }
        assert "may not" in await agent.refusal("save_pipeline", name="a", pipeline=chain())
        assert "may not" in await agent.refusal("answer_question", **answer)

    async def runner(agent):
        assert "only start saved" in await agent.refusal("run_pipeline", pipeline=chain())

    async def approver(agent):
        assert await agent.tools() == {"answer_question"}
        assert "may not" in await agent.refusal("read_guide")
        assert await agent.json("answer_question", **answer) == {"run_id": run_id}

    async def stranger(agent):
        assert "no such run" in await agent.refusal("read_run", run_id=run_id, wait_seconds=1)
        assert "no such run" in await agent.refusal("answer_question", **answer)

    async def suspended(agent):
        assert "suspended" in await agent.refusal("run_pipeline", pipeline=chain())
        assert (await agent.json("validate_pipeline", pipeline=chain()))["valid"]

    as_agent(over_http(one_process.client()), stranger)
    for script in (viewer, runner, approver):
        as_agent(over_http(one_process.client(tenant=author.tenant, role=script.__name__)), script)
    suspension = {"status": "suspended"}
    one_process.operator().ok("PUT", f"/api/admin/tenants/{author.tenant}", json=suspension)
    as_agent(over_http(author), suspended)


def test_bad_input_names_its_cause(one_process):
    client = one_process.client()

    async def script(agent):
        assert "Markdown fence" in await agent.refusal(
            "validate_pipeline", pipeline="```json\n{}\n```"
        )
        assert "unknown field `graph`" in await agent.refusal("validate_pipeline", graph={})
        assert "control character" in await agent.refusal("read_pipeline", cursor="\0")
        assert "name" in await agent.refusal("save_pipeline", name="../a", pipeline=chain())
        assert "no such run" in await agent.refusal("read_run", run_id="../\0")
        with pytest.raises(MCPError, match="the tools are read_guide"):
            await agent.text("guide")

    as_agent(over_http(client), script)
    assert "1 MB" in client.ok("POST", "/mcp", 413, json={"a": "x" * 10**6})["error"]
    assert client.post("/mcp", content=r'{"id": 1, "method": "\ud800"}').status_code == 400
    assert client.get("/mcp").status_code == 405


def test_a_sleep_is_told_from_a_question(one_process):
    async def script(agent):
        return await agent.json("run_pipeline", pipeline=chain({"type": "sleep", "for": "1d"}))

    asleep = as_agent(over_http(one_process.client()), script)
    left = datetime.fromisoformat(asleep["wakes_at"]) - datetime.now(UTC)
    assert (asleep["status"], round(left / timedelta(hours=1))) == ("sleeping", 24)


def test_answers_stay_small(one_process):
    large = {"text": "x" * 10**5, "rows": [{"cells": [[["y" * 50] * 10] * 10]}] * 50, "n": 1}
    lost = {"nodes": [{"id": f"n{i}", "type": "stage", "stage": "No"} for i in range(60)]}

    async def script(agent):
        assert len(await agent.text("read_guide")) < 8_000
        assert len(await agent.text("search_stages", query="list text value")) < 4_000
        assert (await agent.json("validate_pipeline", pipeline=lost))["more_errors"] == 41
        text = await agent.text("run_pipeline", pipeline=chain(artifacts=large), vars=large)
        assert len(text) < 10_000 and "100,000 characters in all" in text
        assert json.loads(text)["artifacts"]["n"] == 1
        many = each(str([*range(12)]), wait(prompt="Go?", show=["text"]))
        text = await agent.text("run_pipeline", pipeline=many, vars={"text": "x" * 2_000})
        for question in json.loads(text)["questions"]:
            assert (question["prompt"], question["payload_schema"]) == ("Go?", {"ok": "any"})
        assert len(text) < 10_000 and json.loads(text)["more_questions"] == 2

    as_agent(over_http(one_process.client()), script)


def test_the_guide_teaches_each_node_type_as_it_is_read():
    text = guide.sections()
    assert text["nodes"].keys() >= NODE_CLASSES.keys()
    Pipeline.from_dict(json.loads(re.search(r"(?s)```json(.*?)```", text["format"])[1]))
    parts = [text["nodes"][kind] for kind in NODE_CLASSES] + [*text["stages"].values()]
    examples = re.findall(r'`(\{"id": .*?\})`', "".join(parts))
    assert len(examples) > 8
    for example in map(json.loads, examples):
        ends = [{"id": name, "type": "wait", "input": "x"} for name in "abc"]
        nodes, inner = (
            [example, *ends],
            {"nodes": [{"id": "t", "type": "terminal", "artifacts": ["inner"]}], "entry": "t"},
        )
        document = {"entry": example["id"], "nodes": nodes, "subpipelines": {"name": inner}}
        errors = Pipeline.from_dict(document).collect_errors(Policy())
        assert [error for error in errors if not re.search("made_up|ChatStage", error)] == []


def test_a_stage_is_described_with_its_fields_types():
    line = {
        "type": "object",
        "properties": {"qty": {"type": "integer", "minimum": 1}, "parts": {"$ref": "#/$defs/Line"}},
        "required": ["qty"],
    }
    schemas = {
        "lines": {"type": "array", "items": {"$ref": "#/$defs/Line"}, "$defs": {"Line": line}},
        "mode": {"anyOf": [{"enum": ["air", "sea"]}, {"type": "null"}]},
    }
    fields = [
        {"name": name, "optional": name == "mode", "description": None, "schema": schema}
        for name, schema in schemas.items()
    ]
    spec = {
        "stage_name": "ship",
        "description": "Send goods.",
        "category": None,
        "arguments": fields,
        "outputs": [],
        "reserve": {"parcels": 1},
        "allowed_inputs": [],
    }
    assert search.find({"ship": spec}, "sending the goods").splitlines() == [
        "ship: Send goods.",
        "  argument lines: list<{qty: int (>= 1), parts?: {qty: int (>= 1), parts?: any}}>",
        '  argument mode?: "air" | "sea" | null',
        "  reserves parcels = 1",
    ]
