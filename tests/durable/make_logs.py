"""Writes `fixtures/logs-VERSION.json.gz`: `python -m tests.durable.make_logs`.

It holds runs that stand behind and inside every node type: waiting, cut off at each write, and
stopped at each step. With each is how the release that stored it would have ended it.
"""

import asyncio
import gzip
import json
from collections import Counter
from contextlib import suppress
from itertools import count

from stageflow import CheckpointError, MemoryStore, Session
from stageflow.version import __version__
from tests.durable.kit import OPEN, Host, bill, end, job, wait
from tests.durable.make_fixture import FIXTURES
from tests.support.graphs import graph, node, plan

TWICE = [{"error_equals": ["*"], "max_attempts": 2, "interval_seconds": 0}]


def builtin(id, stage, then, outputs=None, **arguments):
    arguments = {key.replace("_", ".$"): value for key, value in arguments.items()}
    return node(
        id, "stage", then, stage=stage, arguments={"const": arguments}, outputs=outputs or {}
    )


def guard(id, body, handler, then, **fields):
    handlers = [{"error_equals": ["*"], "next": handler, "result_var": f"{id}_error"}]
    return node(id, "try", then, body=body, except_=handlers, **fields)


def pure(id, then, seconds):
    arguments = {"const": {"value": id, "seconds": seconds}}
    return node(id, "stage", then, stage="DurablePure", arguments=arguments, outputs={"value": id})


CHILD = graph(job("inner", "ask"), wait("ask", "end"), end("ask", "inner"))
BEHIND = graph(
    node("start", "entry", "if", variables={"n": 1, "m.$": "vars.n + 1", "said": []}),
    node("if", "condition", condition="vars.m == 2", then="which"),
    node("which", "switch", cases=[{"when": "vars.n > 1", "next": "end"}], default="log"),
    builtin("log", "LogStage", "quick", message="hello"),
    pure("quick", "slow", 0),
    pure("slow", "flaky", 0.002),
    guard("flaky", "bad", "sorry", "fan"),
    job("bad", retry=TWICE),
    job("sorry"),
    node("fan", "parallel", "race", branches=["left", "right"]),
    job("left"),
    builtin("right", "SetValueStage", None, {"value": "right"}, value_="vars.m * 2"),
    guard("race", "racing", None, "each"),
    node("racing", "parallel", branches=["never", "boom"]),
    wait("never"),
    builtin("boom", "FailStage", None),
    node("each", "map", "call", items="[1, 2, 3]", body="item", collect=["item"]),
    job("item", value="vars.item * 10"),
    node("call", "subpipeline", "turn", subpipeline_id="child", artifact_outputs={"got": "ask"}),
    wait("turn", "more", outputs={"said.$": "vars.said + [output.text]"}),
    node("more", "condition", condition="size(vars.said) < 3", then="turn", else_="last"),
    job("last", "end"),
    end("said", "got", "item", "right", "quick", "slow", "flaky_error", "race_error"),
    subpipelines={"child": CHILD},
)
INSIDE = graph(
    guard("outer", "again", "late", "end"),
    guard("again", "fan", "oops", None, retry=TWICE),
    node("fan", "parallel", "boom", branches=["each", "plain", "done"]),
    node("each", "map", items="[1, 2]", body="call", mode="parallel", collect=["ask"]),
    node("call", "subpipeline", subpipeline_id="child", artifact_outputs={"ask": "ask"}),
    wait("plain"),
    job("done"),
    builtin("boom", "FailStage", None),
    wait("oops", "worse"),
    builtin("worse", "FailStage", None, message="worse"),
    wait("late"),
    end("late", "outer_error"),
    subpipelines={"child": CHILD},
)


class Recording(MemoryStore):
    """Takes `room` writes and no more, as if its process died then."""

    def __init__(self, room):
        super().__init__()
        self.room = room

    async def append(self, commit):
        if commit.sequence >= self.room:
            raise CheckpointError("the process is dead")
        await super().append(commit._replace(checkpoint=False))


def host_on(store):
    host = Host(store)
    host.world.failing = {"bad"}
    return host


async def answer_all(host, result, policy=OPEN):
    while result.status == "waiting":
        request = max(result.waiting["requests"], key=lambda request: request["path"])
        result = await host.reply(request["path"], request, policy)
    return result


async def finish(store):
    """Take the stored run to its end, and say all that can be seen of that."""
    host = host_on(store)
    session = await Session.restore(store, "r", policy=OPEN, takeover=True, **host.options)
    result = await answer_all(host, await session.run())
    events = Counter(f"{event.type} {event.path}" for event in host.events if event.path)
    return {
        "artifacts": result.to_dict()["artifacts"],
        "bill": bill(result.meters),
        "jobs": sorted(str(job) for job in host.world.started if job not in ("quick", "slow")),
        "events": dict(events),
    }


async def cases(document, way):
    for number in count(1):
        store = Recording(number if way == "write" else 10**6)
        host, policy = host_on(store), OPEN if way == "write" else plan(steps=number)
        with suppress(CheckpointError):
            result = await answer_all(host, await host.start(document, policy), policy)
            if result.status == "completed":
                return
        store.room = 10**6
        yield f"{way} {number}", {"log": await store.read("r"), "ending": await finish(store)}


async def main():
    return {
        f"{name}, {cut}": case
        for name, document in {"behind": BEHIND, "inside": INSIDE}.items()
        for way in ("write", "step")
        async for cut, case in cases(document, way)
    }


if __name__ == "__main__":
    text = json.dumps(asyncio.run(main()))
    with (FIXTURES / f"logs-{__version__}.json.gz").open("xb") as file:
        file.write(gzip.compress(text.encode(), mtime=0))
