"""Our bill beside a real server's own count. `docs/guides/models.md` says how to start one."""

import asyncio
import os
import re
from pathlib import Path
from typing import Literal
from urllib.request import urlopen

import pytest

from stageflow import Context, Pipeline, Session, stage
from stageflow.config import load_config
from stageflow.llm import ChatStage, Model, NamedModels
from stageflow.testing import isolated_stages, run_stage

pytestmark = pytest.mark.real_model

EXAMPLE = Path(__file__).parents[2] / "examples/support_bot/stageflow.toml"


@pytest.fixture
def server():
    """The address of a llama.cpp server started as `docs/guides/models.md` says."""
    return os.environ.get("STAGEFLOW_TEST_MODEL") or pytest.fail("set STAGEFLOW_TEST_MODEL")


def services(server):
    table = {"base_url": f"{server}/v1", "name": "test", "schema_mode": "json_schema"}
    return {"model": Model.from_config(table, {})}


def counted(server):
    """The tokens that the server has read and written, from its metrics and not from any reply."""
    with urlopen(f"{server}/metrics") as response:
        pattern = r"(?m)^llamacpp:(?:prompt_tokens|tokens_predicted)_total (\S+)"
        return sum(int(float(n)) for n in re.findall(pattern, response.read().decode()))


def test_the_support_bots_bill_is_the_servers_count(server):
    config = load_config(EXAMPLE)
    config.load_stages()
    pipeline = Pipeline.from_file(config.pipelines / "support-bot.json")
    for ticket in ("T-1001", "T-1003", "T-1006"):
        before = counted(server)
        context, policy = Context(vars={"ticket_id": ticket}), config.plan("pro").policy
        session = Session(ticket, pipeline, context, policy=policy, services=services(server))
        meters = asyncio.run(session.run()).meters
        count = counted(server) - before
        print(f"{ticket}: {meters['llm_calls']} calls, billed {meters['tokens']}, counted {count}")
        assert meters["tokens"] == count > 0


@pytest.mark.parametrize("prompt", ["", "Count to 100.", "Привет! " * 20, "日本語" * 30, "🧬" * 60])
def test_the_reservation_binds_in_any_script(server, prompt):
    before = counted(server)
    arguments = {"prompt": prompt, "max_tokens": 16}
    result = asyncio.run(run_stage(ChatStage, arguments, services=services(server)))
    print(f"{prompt:.8}: reserved {result.reserved['tokens']}, billed {result.meters['tokens']}")
    assert result.reserved["tokens"] >= result.meters["tokens"] == counted(server) - before


def examples():
    """Earlier calls of a tool, which a tiny model needs."""
    messages = []
    for n, name in enumerate(["Oslo", "Rome", "Oslo"]):
        function = {"name": "weather", "arguments": f'{{"city": "{name}"}}'}
        call = {"id": f"example{n}", "type": "function", "function": function}
        messages += [
            {"role": "user", "content": f"What is the weather in {name}?"},
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": "Rain"},
            {"role": "assistant", "content": "It rains."},
        ]
    return messages


def test_a_tool_loop_is_billed_as_the_server_counts_it(server):
    city = {
        "type": "object",
        "properties": {"city": {"enum": ["Oslo", "Rome"]}},
        "required": ["city"],
    }
    tools = [{"type": "function", "function": {"name": "weather", "parameters": city}}]
    named = {"models": NamedModels({"local": services(server)["model"]})}
    messages = [*examples(), {"role": "user", "content": "What is the weather in Rome?"}]

    def turn(tool_choice):
        before = counted(server)
        arguments = {"model": "local", "messages": messages, "tools": tools, "max_tokens": 60}
        call = run_stage(ChatStage, {**arguments, "tool_choice": tool_choice}, services=named)
        result = asyncio.run(call)
        billed = [result.meters.get(f"local_{p}_tokens", 0) for p in ("input", "cached", "output")]
        count = counted(server) - before
        print(f"{tool_choice}: billed {billed}, counted {count}", result.outputs["tool_calls"])
        # The server's counters leave out what it had cached.
        assert (billed[0] + billed[2], sum(billed)) == (count, result.meters["tokens"])
        messages.append(result.outputs["message"])
        return result.outputs

    calls = turn("required")["tool_calls"]
    assert calls[0]["name"] == "weather" and calls[0]["arguments"]["city"] in ("Oslo", "Rome")
    messages.extend({"role": "tool", "tool_call_id": c["id"], "content": "Sunny"} for c in calls)
    assert turn("none")["text"]


def test_an_agents_bill_is_the_servers_count(server):
    asked = []

    async def weather(city: Literal["Oslo", "Rome"]) -> str:
        asked.append(city)
        return "Sunny"

    agent = {"id": "help", "type": "agent", "model": "local", "tools": ["weather"]}
    agent |= {"messages.$": "vars.examples", "prompt": "What is the weather in Rome?"}
    agent |= {"max_turns": 3, "max_tokens": 60, "outputs": {"text": "answer"}}
    end = {"id": "end", "type": "terminal", "artifacts": ["answer"]}
    nodes = [agent | {"on_limit": "end", "next": "end"}, end]
    named = {"models": NamedModels({"local": services(server)["model"]})}
    before, context = counted(server), Context(vars={"examples": examples()})
    with isolated_stages():
        stage(weather)
        pipeline = Pipeline.from_dict({"entry": "help", "nodes": nodes})
        result = asyncio.run(Session("r", pipeline, context, services=named).run())
    meters, count = result.meters, counted(server) - before
    print(f"{meters}, counted {count}, asked {asked}, answered {result.artifacts}")
    assert asked and meters["llm_calls"] > 1
    assert meters["tokens"] - meters.get("local_cached_tokens", 0) == count
