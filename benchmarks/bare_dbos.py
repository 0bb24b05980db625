"""The floor under the server: one-step DBOS workflows, with no HTTP, engine or ledger.

`python -m benchmarks.bare_dbos URL COUNT SENDERS` prints workflows a second.
"""

import asyncio
import sqlite3
import sys
import time
from contextlib import closing

from dbos import DBOS, DBOSPortableJSONSerializer


@DBOS.step()
async def step(number: int) -> int:
    return number + 1


@DBOS.workflow()
async def workflow(number: int) -> int:
    return await step(number)


async def rate(count: int, senders: int) -> float:
    async def send(numbers) -> None:
        for number in numbers:
            await DBOS.enqueue_workflow_async("bare", workflow, number)
            DBOS.wake_queue("bare")

    numbers, began = iter(range(count)), time.perf_counter()
    await asyncio.gather(*(send(numbers) for _ in range(senders)))
    while await DBOS.list_queued_workflows_async(limit=1):
        await asyncio.sleep(0.02)
    return count / (time.perf_counter() - began)


async def main(url: str, count: int, senders: int) -> None:
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as database:
            database.execute("PRAGMA journal_mode = WAL")
    serializer = DBOSPortableJSONSerializer()
    DBOS(
        config={
            "name": "bare",
            "system_database_url": url,
            "serializer": serializer,
            "log_level": "ERROR",
        }
    )
    DBOS.launch()
    await DBOS.register_queue_async("bare", polling_interval_sec=0.1)
    await rate(50, senders)
    print(await rate(count, senders))
    await asyncio.to_thread(DBOS.destroy)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3])))
