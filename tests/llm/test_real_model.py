"""Our bill beside a real server's own count. `docs/models.md` says how to start one."""

import asyncio
import os
import re
from pathlib import Path
from urllib.request import urlopen

import pytest

from stageflow import Context, Pipeline, Session
from stageflow.config import load_config
from stageflow.llm import ChatStage, Model
from stageflow.testing import run_stage

pytestmark = pytest.mark.real_model

EXAMPLE = Path(__file__).parents[2] / "examples/support_bot/stageflow.toml"


@pytest.fixture
def server():
    """The address of a llama.cpp server started with `--metrics --no-cache-prompt`."""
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
