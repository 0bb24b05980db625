"""Prints the microseconds of a LangGraph step that is checkpointed before the next one starts."""

import asyncio
import sqlite3
import sys
import time
from uuid import uuid4

from langgraph.checkpoint.sqlite import SqliteSaver

from benchmarks.engines.with_langgraph import CONFIG, loop
from benchmarks.timing import best_of
from benchmarks.workloads import TURNS

if __name__ == "__main__":
    connection = sqlite3.connect(sys.argv[1], check_same_thread=False)
    connection.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON"
    )
    graph = loop(TURNS).compile(checkpointer=SqliteSaver(connection))

    def run():
        config = {**CONFIG, "configurable": {"thread_id": uuid4().hex}}
        return graph.invoke({"n": 0}, config, durability="sync")["n"]

    print(asyncio.run(best_of(run, TURNS, clock=time.perf_counter)) / TURNS * 1e6)
