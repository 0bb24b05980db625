"""Graphs that use each feature, from their document to their end, through every interface."""

import asyncio
import json
import time
import tracemalloc
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple
from uuid import uuid4

from benchmarks.interfaces.commands import children_time, run_command
from benchmarks.interfaces.project import call_tool, customer, project
from benchmarks.orders import order
from benchmarks.server_harness import KINDS
from benchmarks.timing import process_clock
from stageflow import Context, Pipeline, Session, SQLiteStore
from stageflow.config import load_config
from tests.server.graphs import chain, each, put, stage, wait

FEW, SOME, MANY = (1, 10, 100), (10, 100, 1000), (100, 1000, 10_000)
LINES = "vars.order.lines"
LABEL = stage("print_label", **{"sku.$": "vars.item.sku"})
PARCEL = "vars.order.lines[size(vars.order.lines) * 3 / 4].sku"


class Case(NamedTuple):
    what: str
    unit: str
    sizes: tuple[int, ...]
    graph: Callable[[int], dict]
    frame: Callable[[int], dict] = order
    is_stored: bool = False
    skips: tuple[str, ...] = ()
    """The interfaces that lack the feature, or would need a process for each unit."""


def fixed(graph: dict) -> Callable[[int], dict]:
    return lambda size: graph


def no_frame(size: int) -> dict:
    return {}


def repeated(turns: int, *nodes: dict) -> dict:
    graph = chain(*nodes, put("n", "vars.n + 1"))
    graph["nodes"][0]["variables"] = {"n": 0, "text": ""}
    again = {"id": "end", "type": "condition", "condition": f"vars.n < {turns}", "then": "n1"}
    graph["nodes"][-1] = again
    return graph


def budgeted(depth: int) -> dict:
    """Each line's label, inside that many budgets."""
    graph = each(LINES, LABEL)
    graph["nodes"][1]["body"] = "budget1"
    for level in range(1, depth + 1):
        body = f"budget{level + 1}" if level < depth else "body"
        guard = {"id": f"budget{level}", "type": "try", "body": body, "budget": {"cost": "0.05"}}
        graph["nodes"].append(guard | {"except": [{"error_equals": ["OSError"], "next": None}]})
    return graph


def after_a_failure() -> dict:
    """The first pass fails, and its block goes on to ask about each of the others."""
    graph = each(LINES, wait(), mode="sequential", cancel_on_error=False)
    graph["nodes"][1]["body"] = "label"
    first = {"sku.$": "vars.item.sku", "jams_once.$": "vars.item.sku == 'A-0'"}
    graph["nodes"].append({"id": "label", **stage("print_label", **first), "next": "body"})
    return graph


def asking(**script: int) -> str:
    """A prompt that the stand-in for a model follows."""
    return json.dumps(script)


def agent(tools=("print_label",), history: int = 0, **script: int) -> dict:
    said = [{"role": "user", "content": asking(**script)}]
    said += [
        {"role": "user", "content": f"Parcel {n} is late. Où est-il ?"} for n in range(history)
    ]
    node = {"type": "agent", "model": "fast", "messages": said, "tools": list(tools)}
    return chain(node | {"max_turns": 1000, "outputs": {"text": "answer"}})


def offering(tools: int) -> dict:
    more = [{"stage": "check_lines", "name": f"check_{n}"} for n in range(1, tools)]
    return agent(["print_label", *more], turns=3)


def chatting(words: int) -> dict:
    arguments = {"model": "fast", "prompt": asking(words=words), "max_tokens": 100_000}
    return chain(stage("ChatStage", {"text": "answer"}, **arguments))


def there_and_back(form: str, field: str) -> dict:
    return chain(
        stage(f"Write{form}Stage", {"text": "text"}, **{f"{field}.$": LINES}),
        stage(f"Parse{form}Stage", {field: "again"}, **{"text.$": "vars.text"}),
    )


JAMS = stage("print_label", **{"sku.$": "vars.item.sku", "jams_once.$": f"vars.item.sku=={PARCEL}"})
SHOWS = wait(show=["order"], **{"prompt.$": "'Ship to ' + vars.order.customer + '?'"})
STAMP = put("late", "now() - timestamp('2027-01-01T00:00:00Z') > duration('1h')")
TYPED = stage("check_lines", {"lines": "checked"}, **{"lines.$": LINES})
SIGNED = stage("sign", {"result": "signature"}, **{"sku.$": "vars.item.sku"})
GROWS = put("text", "vars.text + 'Parcel ' + string(vars.n) + ' was left at the door.\\n'")

CASES = [
    Case("Priced stages", "passes", SOME, fixed(each(LINES, LABEL))),
    Case("A budget for each", "passes", SOME, fixed(budgeted(1))),
    Case("Nested budgets, 20 passes", "deep", (1, 9, 90), budgeted, lambda size: order(20)),
    Case("A function stage's models", "records", MANY, fixed(chain(TYPED))),
    Case(
        "A secret, in a `def` stage", "passes", SOME, fixed(each(LINES, SIGNED)), skips=("Command",)
    ),
    Case("CSV, written and read", "rows", MANY, fixed(there_and_back("Csv", "rows"))),
    Case("JSON, written and read", "rows", MANY, fixed(there_and_back("Json", "value"))),
    Case("A text grown in a loop", "turns", MANY, lambda n: repeated(n, GROWS), no_frame),
    Case("`now()`", "passes", SOME, fixed(each(LINES, STAMP)), is_stored=True),
    Case(
        "Sleeps of a second",
        "passes",
        SOME,
        fixed(each(LINES, {"type": "sleep", "for": 1})),
        is_stored=True,
    ),
    Case(
        "A map that fails, retried",
        "passes",
        SOME,
        fixed(each(LINES, JAMS, mode="sequential")),
        is_stored=True,
        skips=("MCP",),
    ),
    Case("A question that shows", "records", MANY, fixed(chain(SHOWS)), is_stored=True),
    Case(
        "Questions in turn",
        "answers",
        FEW,
        lambda n: repeated(n, wait()),
        no_frame,
        True,
        ("Command",),
    ),
    Case(
        "Questions at once",
        "answers",
        FEW,
        fixed(each(LINES, wait(show=["item"]))),
        is_stored=True,
        skips=("Command",),
    ),
    Case(
        "Questions in turn, after a failure",
        "answers",
        FEW,
        fixed(after_a_failure()),
        is_stored=True,
        skips=("Command", "MCP"),
    ),
    Case("A named model's reply", "pieces", MANY, chatting, no_frame),
    Case("An agent", "turns", (2, 20, 200), lambda n: agent(turns=n), no_frame),
    Case("An agent", "calls at once", FEW, lambda n: agent(turns=2, calls=n), no_frame),
    Case("An agent, 3 turns", "tools", FEW, offering, no_frame),
    Case("An agent, 3 turns", "messages", SOME, lambda n: agent(history=n, turns=3), no_frame),
]


def until(moment: float) -> float:
    return max(moment - time.time(), 0) + 0.02


async def in_python(store, options: dict, case: Case, graph: dict, frame: dict) -> bool:
    id, kept_in = uuid4().hex, store if case.is_stored else None
    session = Session(id, Pipeline.from_dict(graph), Context(frame), store=kept_in, **options)
    while True:
        result = None
        with suppress(OSError):
            result = await session.run()
        if result and result.status != "waiting":
            return result.status == "completed"
        if result and not result.waiting["input"]:
            await asyncio.sleep(until(result.waiting["due"]))
        session = await Session.restore(store, id, retry=not result, **options)
        if session.pending:
            await session.input("approval", {"ok": True})


def by_command(folder, case: Case, graph: dict, frame: dict) -> bool:
    (folder / "graph.json").write_text(json.dumps(graph))
    (folder / "vars.json").write_text(json.dumps(frame))
    id = uuid4().hex
    words = ["run", "graph.json", "--vars", "vars.json"]
    words += ["--store", "runs.db", "--id", id] if case.is_stored else []
    while True:
        result = json.loads(run_command(folder, *words, "--json").stdout)
        words = ["resume", id]
        if result["status"] == "failed" and "jammed" in result["error"]:
            words += ["--retry"]
        elif result["status"] != "waiting":
            return result["status"] == "completed" or result
        elif result["waiting"]["input"]:
            words += ["--answer", '{"ok": true}']
        else:
            time.sleep(until(result["waiting"]["due"]))


def over_http(client, case: Case, graph: dict, frame: dict) -> bool:
    body = {"pipeline": graph, "vars": frame, "wait": 60}
    state = client.ok("POST", "/api/run", 201, json=body)["state"]
    id = state["id"]
    while state["outcome"] != "completed":
        if state["can_retry"] and "jammed" in state["error"]:
            client.control(id, "retry")
        elif state["outcome"] != "waiting":
            return state
        elif state["questions"]:
            client.answer(id, "approval", {"ok": True}).raise_for_status()
        else:
            time.sleep(until(state["due"]))
        while not client.events(id, frames="delta", **{"from": state["events"] - 1})[1:]:
            time.sleep(0.05)
        state = client.settled(id)
    return True


def over_mcp(client, case: Case, graph: dict, frame: dict) -> bool:
    def tool(name, **arguments):
        return json.loads(call_tool(client, name, wait_seconds=60, **arguments))

    run = tool("run_pipeline", pipeline=graph, vars=frame)
    while run["status"] in ("waiting", "sleeping"):
        if run.get("questions"):
            answer = {"input": "approval", "payload": {"ok": True}}
            run = tool("answer_question", run_id=run["run_id"], **answer)
        else:
            time.sleep(0.4)
            run = tool("read_run", run_id=run["run_id"])
    return run["status"] == "completed" or run


def measure(table) -> None:
    def fill(row, interface: str, drive) -> None:
        def work(case: Case, size: int):
            return partial(drive, case, case.graph(size), case.frame(size))

        for case in CASES:
            if interface not in case.skips:
                row(case.what, case.unit, case.sizes, partial(work, case))

    def megabytes(work) -> float:
        tracemalloc.start()
        assert loop.run(work())
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak / 1e6

    with project(KINDS[0]) as host, SQLiteStore(host.folder / "runs.db") as store:
        config = load_config(host.folder / "stageflow.toml")
        config.load_stages()
        options = {"policy": config.plan("shop").policy, "services": config.services()}
        options["secrets"] = {"SHOP_KEY": "shop-key-0123456789"}
        with asyncio.Runner() as loop:
            drive = partial(in_python, store, options)
            fill(table.section("Python", repeats=2, run=loop.run), "Python", drive)
            fill(table.column("Its peak, MB", megabytes), "Python", drive)
        row = table.section("Command", children_time, repeats=2)
        fill(row, "Command", partial(by_command, host.folder))
        clock, client = process_clock(host.serve().child.pid), customer(host)
        fill(table.section("HTTP", clock, repeats=2), "HTTP", partial(over_http, client))
        fill(table.section("MCP", clock, repeats=2), "MCP", partial(over_mcp, client))
