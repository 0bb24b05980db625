"""Stages and shorthand for the runtime's tests."""

import asyncio

from stageflow import BaseStage, Context, Pipeline, Session, register_stage
from tests.support.graphs import node, plan
from tests.support.virtual_time import run_virtual


@register_stage("RtScript")
class Script(BaseStage):
    """Runs the function in its `do` argument, and outputs what that returns as `value`."""

    async def run(self):
        returned = self.arguments["do"](self)
        self.set_outputs({"value": await returned if asyncio.iscoroutine(returned) else returned})


@register_stage("RtPaid")
class Paid(Script):
    """reserve: {tokens: args.hold}"""


@register_stage("RtIdle")
class Idle(BaseStage):
    """reserve: {tokens: args.hold}"""

    async def run(self):
        pass


@register_stage("RtBrief")
class Brief(Paid):
    timeout = 1
    skipable = True


@register_stage("RtThreaded")
class Threaded(BaseStage):
    """reserve: {tokens: 5}"""

    def run(self):
        self.set_outputs({"value": self.arguments["do"](self)})


def stage(id, name, next=None, out=None, const=None, vars=None, **fields):
    arguments = {"const": const or {}, "vars": vars or {}}
    fields.setdefault("outputs", {"value": out} if out else {})
    return node(id, "stage", next, stage=name, arguments=arguments, **fields)


def script(id, next=None, out=None, *, name=None, hold=None, **fields):
    """A node that runs the function that the frame holds under the node's id."""
    const = {} if hold is None else {"hold": hold}
    name = name or ("RtScript" if hold is None else "RtPaid")
    return stage(id, name, next, out, const, {"do": id}, **fields)


def put(id, name, expression, next=None, **fields):
    return stage(id, "SetValueStage", next, name, {"value.$": expression}, **fields)


def fail(id, message="boom", **fields):
    return stage(id, "FailStage", const={"message": message}, **fields)


def each(id, body, next=None, items="vars.xs", mode="parallel", **fields):
    return node(id, "map", next, body=body, items=items, mode=mode, **fields)


def guard(id, body, handler, next=None, errors=("*",), **fields):
    handlers = [{"error_equals": list(errors), "next": handler, "result_var": "error"}]
    return node(id, "try", next, body=body, except_=handlers, **fields)


def end(*artifacts, id="end", **result):
    return node(id, "terminal", artifacts=list(artifacts), result=result or None)


def retry(attempts, errors=("*",), interval=0, **fields):
    fields |= {"max_attempts": attempts, "interval_seconds": interval}
    return {"error_equals": list(errors), **fields}


def session(document, policy=None, options=None, **frame):
    pipeline = Pipeline.from_dict(document)
    return Session("run", pipeline, Context(frame), policy=policy or plan(), **options or {})


def run(document, policy=None, options=None, **frame):
    return run_virtual(session(document, policy, options, **frame).run())


def play(running, director):
    """Run a session beside `director(running)`, which starts once the run has settled down."""

    async def both():
        task = asyncio.ensure_future(running.run())
        await asyncio.sleep(0.1)
        await director(running)
        return await task

    return run_virtual(both())


def nap(seconds, value=None):
    return lambda stage: asyncio.sleep(seconds, value)


def payloads(result, type):
    return [event.payload for event in result.history if event.type == type]


def paths(result, type):
    return [event.path for event in result.history if event.type == type]


def stopped_by(result):
    return result.result["meter"] if result.status == "budget_exceeded" else None
