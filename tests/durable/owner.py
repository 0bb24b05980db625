"""A process that owns a run: `python -m tests.durable.owner URL start|reply|takeover [JOB...]`.

It prints a line of JSON for each job that starts, and one for how the run ended. The jobs named,
and a reply, wait until standard input is closed.
"""

import asyncio
import json
import sys

from stageflow import SQLStore
from stageflow.exceptions import CheckpointConflict
from stageflow.runtime.replay import writer
from tests.durable.kit import Host, each, end, job
from tests.support.graphs import graph, plan

ITEMS = 40
MAP = graph(
    each(str(list(range(ITEMS))), "work", "work"), job("work", value="vars.item"), end("work")
)
PLAN = plan(concurrency=4)


def tell(**message):
    print(json.dumps(message), flush=True)


class PrintingWorld:
    def __init__(self, held):
        self.held = held

    async def perform(self, value, key):
        tell(started=value, key=key)
        if str(value) in self.held:
            await asyncio.to_thread(sys.stdin.readline)
        await asyncio.sleep(0.002)


async def main(url, action, *held):
    host = Host(SQLStore(url))
    host.options["services"] = {"world": PrintingWorld(held)}
    if action == "start":
        session = host.session(MAP, PLAN)
    else:
        session = await host.restore(PLAN, takeover=action == "takeover")
    if action == "reply":
        await session.input("reply", {"text": "yes"})
        tell(ready=True)
        sys.stdin.readline()
    try:
        tell(ended=(await session.run()).status)
    except CheckpointConflict:
        tell(ended="conflict")


if __name__ == "__main__":
    writer._HEARTBEAT = 3600  # frozen in the middle of one, it would keep SQLite locked
    asyncio.run(main(*sys.argv[1:]))
