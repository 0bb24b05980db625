"""Stages that tell what ran, graph builders, and a host that can crash."""

import asyncio
import time
from collections import Counter

from stageflow import BaseStage, Context, Pipeline, Policy, Session, register_stage
from stageflow.exceptions import CheckpointError
from stageflow.runtime.replay.store import Store

OPEN = Policy(allow_cycles=True)


class World:
    """What stages can see and change outside their run. A job is known by its `value`."""

    def __init__(self):
        self.started = []
        self.keys = {}
        self.hanging = set()
        self.failing = set()

    async def perform(self, value, key):
        self.started.append(value)
        self.keys.setdefault(value, []).append(key)
        while value in self.hanging:
            await asyncio.sleep(0.002)
        if value in self.failing:
            raise ConnectionResetError(f"job {value} failed")

    @property
    def counts(self):
        return Counter(self.started)


@register_stage("DurableFree")
class Free(BaseStage):
    """A job that reserves and charges nothing."""

    timeout = None

    async def run(self):
        value = self.arguments["value"]
        await self.services["world"].perform(value, self.idempotency_key)
        self.set_outputs({"value": value})


@register_stage("DurableJob")
class Job(Free):
    """reserve: {tokens: 10}"""

    async def run(self):
        await super().run()
        self.charge(tokens=7)


@register_stage("DurableOnce")
class Once(Job):
    repeatable = False


@register_stage("DurableImpatient")
class Impatient(Job):
    timeout = 0.05


@register_stage("DurableFreeOnce")
class FreeOnce(Free):
    repeatable = False


@register_stage("DurableMake")
class Make(BaseStage):
    """Returns whatever the host's `make` service does."""

    async def run(self):
        self.set_outputs({"value": self.services["make"]()})


@register_stage("DurablePure")
class Pure(BaseStage):
    pure = True

    async def run(self):
        self.services["world"].started.append(self.arguments["value"])
        until = time.perf_counter() + self.arguments["seconds"]
        while time.perf_counter() < until:
            pass
        self.set_outputs({"value": self.arguments["value"]})


@register_stage("DurableInterview")
class Interview(BaseStage):
    """Asks two questions."""

    async def run(self):
        answers = [await self.wait_input("first"), await self.wait_input("second")]
        self.set_outputs({"value": [answer["payload"]["text"] for answer in answers]})


def job(node_id, then=None, *, stage="DurableJob", value=None, out=None, **fields):
    """A stage node. Its value is the CEL `value`, or else its id, which also names its output."""
    return {
        "id": node_id,
        "type": "stage",
        "stage": stage,
        "arguments": {"const": {"value.$": value} if value else {"value": node_id}},
        "outputs": {"value": out or node_id},
        "next": then,
        **fields,
    }


def wait(node_id, then=None, **fields):
    """Waits for a `reply`, whose `text` goes to the variable named as the node."""
    node = {"id": node_id, "type": "wait", "input": "reply", "outputs": {"text": node_id}}
    return {**node, "next": then, **fields}


def each(items, body, collect, then="end", mode="parallel"):
    node = {"id": "each", "type": "map", "items": items, "body": body, "collect": [collect]}
    return {**node, "mode": mode, "next": then}


def fan(*branches, then="end", **fields):
    return {"id": "fan", "type": "parallel", "branches": list(branches), "next": then, **fields}


def guard(body, handler, catches="*", then="end"):
    handlers = [{"error_equals": [catches], "next": handler, "result_var": "error"}]
    return {"id": "guard", "type": "try", "body": body, "except": handlers, "next": then}


def end(*artifacts, node_id="end"):
    return {"id": node_id, "type": "terminal", "artifacts": list(artifacts)}


def bill(meters):
    return {meter: amount for meter, amount in meters.items() if meter != "seconds"}


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.002)


class Link(Store):
    """One process's way to a store. Once it is cut, as by that process's death, nothing passes."""

    def __init__(self, store):
        self.store = store
        self.is_cut = False

    async def append(self, commit):
        if self.is_cut:
            raise CheckpointError("the link is cut")
        await self.store.append(commit)

    async def read(self, run_id):
        return await self.store.read(run_id)

    async def runs(self, status=None, limit=None):
        return await self.store.runs(status, limit)

    async def delete(self, run_id):
        await self.store.delete(run_id)


class Host:
    """Starts and restores one run, with a new session each time."""

    def __init__(self, store, run_id="r"):
        self.store = store
        self.run_id = run_id
        self.world = World()
        self.events = []
        self.options = {"services": {"world": self.world}, "event_handler": self.events.append}

    def session(self, document, policy=OPEN, variables=None, **options):
        options = {"id": self.run_id, "store": self.store, **self.options, **options}
        context = Context(vars=variables or {})
        return Session(
            pipeline=Pipeline.from_dict(document), context=context, policy=policy, **options
        )

    async def start(self, document, policy=OPEN, variables=None, **options):
        return await self.session(document, policy, variables, **options).run()

    async def restore(self, policy=OPEN, **options):
        return await Session.restore(
            self.store, self.run_id, policy=policy, **{**self.options, **options}
        )

    async def resume(self, policy=OPEN, **options):
        return await (await self.restore(policy, **options)).run()

    async def reply(self, text="yes", request=None, policy=OPEN, **options):
        session = await self.restore(policy, **options)
        await session.input("reply", {"text": text}, request_id=request and request["id"])
        return await session.run()

    async def crash(self, document, hanging, policy=OPEN, when=None):
        """Die with the `hanging` jobs in flight. With no document, take the run over first."""
        link, before = Link(self.store), self.world.counts
        if document:
            session = self.session(document, policy, store=link)
        else:
            session = await Session.restore(
                link, self.run_id, policy=policy, takeover=True, **self.options
            )
        self.world.hanging = set(hanging)
        running = asyncio.create_task(session.run())
        await until(lambda: set(hanging) <= set(self.world.counts - before))
        if when:
            await when(session)
        link.is_cut = True
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)
        self.world.hanging = set()

    def seen(self, event_type):
        return [event for event in self.events if event.type == event_type]
