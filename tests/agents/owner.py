"""A process that runs an agent: `python -m tests.agents.owner URL start|takeover|approve [JOB...]`.

It prints a line of JSON for each turn and job that starts, and one for how the run ended. The jobs
named wait until standard input is closed.
"""

import asyncio
import sys

from stageflow import SQLStore
from tests.agents.kit import MAIL, VARIABLES, agent
from tests.durable.kit import Host
from tests.durable.owner import PrintingWorld, tell
from tests.support.agents import ScriptedModel, call

AGENT = agent("look_up", {**MAIL, "approval": True})
THREE = [call("look_up", query="quick"), call("look_up", query="slow"), call("mail", subject="Hi")]


def turn(name, script):
    return lambda _: tell(started=name, key=None) or script


async def main(url, action, *held):
    model = ScriptedModel(turn("turn 1", THREE), turn("turn 2", "Done"))
    host = Host(SQLStore(url))
    host.options["services"] = {**model.services, "world": PrintingWorld(held)}
    if action == "start":
        session = host.session(AGENT, variables=VARIABLES)
    else:
        session = await host.restore(takeover=action == "takeover")
    if action == "approve":
        [request] = session.pending
        await session.input("approval", {"approved": True}, request["id"])
    result = await session.run()
    tell(ended=result.status, artifacts=result.artifacts, meters=result.meters)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
