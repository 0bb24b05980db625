"""A host that plays one run to its end on the virtual clock, with people who answer and meddle."""

import asyncio
import json
import time
from contextlib import contextmanager, suppress
from math import inf

import pytest

from stageflow import (
    BudgetExceeded,
    CheckpointError,
    MemoryStore,
    Policy,
    Session,
    StepDebugger,
)
from stageflow.metering.share import Share
from tests.properties import internals, stages  # noqa: F401 - registers the stages
from tests.properties.agents import is_step
from tests.properties.tape import dice
from tests.properties.trace import Ending, Trace, Write, host_meters
from tests.properties.witness import Witness
from tests.support.virtual_time import Deadlock, run_virtual

RUN = "run"
EPOCH = 1_800_000_000
QUESTIONS = {"waiting_started": "input", "waiting_for_input": "type"}
ANSWERED = ("answered", "approval")
HORIZON = 10_000
"""No generated run takes this many seconds. A store's heartbeat would hide a plain deadlock."""


def play(pipeline, setting):
    return run_virtual(Host(Trace(pipeline, setting)).play(), setting.tick)


def resume(crashed, landed):
    """Take over the run of `crashed` as its store stood after `landed` writes."""
    trace = Trace(crashed.pipeline, crashed.setting._replace(schedule=dice(landed)))
    trace.writes, trace.was_honest = crashed.writes[:landed], crashed.honest
    trace.events = crashed.events[: trace.writes[-1].events]
    return run_virtual(Host(trace).play(), trace.setting.tick)


class Disk(MemoryStore):
    """A store that takes its time, notes each write, and can fail."""

    def __init__(self, host):
        super().__init__()
        self.host = host
        self.broken = False

    async def load(self, writes):
        for write in writes:
            await super().append(write.commit)

    async def append(self, commit):
        host, trace = self.host, self.host.trace
        events = len(trace.events)
        if delay := host.witness.luck("write", commit.sequence):
            await asyncio.sleep(delay / 50)
        if self.broken:
            host.witness.stop()
            raise CheckpointError("the disk is full")
        await super().append(commit)
        trace.writes.append(Write(commit, events, len(trace.attempts), host.unix_time()))


class Quota(Share):
    """Takes its time over each reservation, as a server's may."""

    def __init__(self, witness):
        self.witness = witness

    def reserve(self, path, stage, amounts):
        return asyncio.sleep(self.witness.luck("admit", path) / 50) if amounts else None


class Host:
    def __init__(self, trace):
        self.trace = trace
        self.setting = trace.setting
        self.epoch = trace.writes[-1].time + 1 if trace.writes else EPOCH
        self.disk = Disk(self)

    def unix_time(self):
        return self.epoch + self.loop.time()

    async def play(self):
        trace, self.loop = self.trace, asyncio.get_running_loop()
        self.loop.set_exception_handler(lambda _, error: trace.faults["leaked"].append(error))
        await self.disk.load(trace.writes)
        limits, *top_ups = self.setting.limits, *self.setting.top_ups
        retries = list(self.setting.retries)
        with self.clocks():
            while True:
                await Stretch(self, limits).play()
                if trace.ending.status == "budget_exceeded" and top_ups:
                    limits = top_ups.pop(0)
                elif trace.ending.status == "failed" and retries:
                    trace.retried.append(trace.ending)
                    trace.is_mended = retries.pop(0)
                elif trace.ending.status != "waiting" and not self.was_interrupted():
                    return trace
                elif trace.stretches > 1_000:
                    raise Deadlock("the run waits again and again")

    def was_interrupted(self):
        """Whether a host that means to see the run through cancelled it before it could end."""
        if self.trace.ending.status != "cancelled" or not self.setting.top_ups:
            return False
        return self.trace.writes[-1].commit.summary.status not in ("completed", "failed")

    @contextmanager
    def clocks(self):
        """Unix time follows the virtual clock."""
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(time, "time", self.unix_time)
            yield


class Stretch:
    """One session: from the start or a restore, to an ending or a wait."""

    def __init__(self, host, limits):
        self.host, self.trace, self.setting, self.loop = host, host.trace, host.setting, host.loop
        self.witness = host.witness = Witness(self.trace, limits, self.loop.time)
        self.trace.policy = Policy(None, self.setting.node_types, True, limits)
        self.debugger = None
        if mode := self.setting.debugger:
            delay = 0.01 if mode == "slow" else 0
            self.debugger = StepDebugger("step" if mode == "step" else "run", delay, self.on_debug)
        self.errands = []
        self.steps_at_stop = None

    async def play(self):
        trace = self.trace
        self.session = self.witness.session = await self.open()
        trace.stretches += 1
        await self.catch_up()
        self.task = self.loop.create_task(self.run())
        await asyncio.wait([self.task], timeout=HORIZON)
        if not self.task.done():
            raise Deadlock(f"the run still stands after {HORIZON} seconds")
        self.task.result()
        for errand in self.errands:
            errand.cancel()
        await asyncio.gather(*self.errands, return_exceptions=True)
        await self.see_out()

    async def open(self):
        trace, disk = self.trace, self.host.disk
        options = {
            "policy": trace.policy,
            "event_handler": self.on_event,
            "debugger": self.debugger,
            "services": {"witness": self.witness},
            "share": Quota(self.witness) if self.setting.schedule % 3 == 1 else None,
        }
        if not trace.writes:
            return Session(
                RUN, trace.pipeline, store=disk if self.setting.stored else None, **options
            )
        crashed = not trace.stretches
        return await Session.restore(disk, RUN, takeover=crashed, retry=True, **options)

    async def catch_up(self):
        """Move a waiting run on by one answer, or by one deadline. The rest may come later."""
        pending = sorted(self.session.pending, key=lambda r: self.witness.luck("order", r["path"]))
        answerable = [request for request in pending if request["input"] in ANSWERED]
        for request in answerable[1:]:
            self.answer_later(request["path"], request["id"])
        if answerable:
            await self.answer(answerable[0]["path"], answerable[0]["id"])
        elif pending:
            await self.sleep_until(min(request["deadline"] for request in pending))
        elif self.trace.ending and self.trace.ending.status == "waiting":
            await self.sleep_until(self.trace.ending.result["due"])

    async def sleep_until(self, deadline):
        await asyncio.sleep(deadline - self.host.unix_time() + 0.001)

    async def run(self):
        trace, witness = self.trace, self.witness
        began = self.loop.time()
        try:
            result = await self.session.run()
            variables = result.context.vars
            trace.ending = Ending(result.status, result.result, result.artifacts, variables)
            if result.meters != self.session.meters:
                witness.fault("unsettled", f"{result.meters} became {self.session.meters}")
        except asyncio.CancelledError:
            trace.ending = Ending("cancelled")
        except Exception as error:
            variables = self.session.context.vars
            trace.ending = Ending("failed", (type(error).__name__, str(error)), None, variables)
        witness.over, trace.meters = True, self.session.meters
        trace.cost = self.session.cost
        trace.ticks += 0.02 * len(trace.writes) + 60 * self.setting.tick * len(trace.events)
        self.check_return(began)

    def check_return(self, began):
        witness, session = self.witness, self.session
        if witness.stopped_at is not None and self.loop.time() - witness.stopped_at > 1:
            witness.fault("late", f"run() took {self.loop.time() - witness.stopped_at}s to stop")
        if self.steps_at_stop not in (None, self.steps):
            witness.fault("late", "steps were taken after the stop")
        if left := internals.leftovers(session):
            witness.fault("leaked", left)
        if session.pending and (not self.setting.stored or self.trace.ending.status == "completed"):
            witness.fault("leaked", session.pending)
        ours = {self.task, *self.errands}
        tasks = len(asyncio.all_tasks() - ours) - 1
        # Only a stage that swallows its cancellation can outlive a run, or one that it holds up.
        stubborn = any(attempt.lingered for attempt in witness.in_flight)
        if tasks > len(witness.in_flight) or (witness.in_flight and not stubborn):
            witness.fault("leaked", f"{tasks} tasks and {len(witness.in_flight)} stages")
        if stubborn:
            self.trace.seen.add("a stage outlives the run")

    async def see_out(self):
        """Let the stages that outlived the run end, and see that they change nothing."""
        events = len(self.trace.events)
        if self.witness.in_flight:
            await asyncio.sleep(4)
        if self.witness.in_flight or len(asyncio.all_tasks()) > 1:
            self.witness.fault("leaked", asyncio.all_tasks())
        if (self.session.meters, len(self.trace.events)) != (self.trace.meters, events):
            self.witness.fault("unsettled", "the run went on after run() returned")

    @property
    def steps(self):
        return self.session.meters.get("steps", 0)

    def later(self, seconds, action, *arguments):
        async def errand():
            await asyncio.sleep(seconds)
            if not self.task.done() and asyncio.iscoroutine(result := action(*arguments)):
                await result

        self.errands.append(self.loop.create_task(errand()))

    # What the run tells its host.

    def on_event(self, event):
        trace = self.trace
        trace.events.append(event)
        if event.type == "stage_started":
            self.check_start(event)
        elif event.type == "sleep_completed":
            if self.host.unix_time() < event.payload["deadline"] - 0.001:
                self.witness.fault("early", event.path)
        elif event.type == "stage_charged" and not self.witness.in_flight:
            spent = self.witness.spent
            for meter, billed in host_meters(self.session.meters).items():
                if float(billed) != float(spent[meter]):  # if not, the witness has more digits
                    spent[meter] = billed
        elif event.type in QUESTIONS and event.payload[QUESTIONS[event.type]] in ANSWERED:
            self.answer_later(event.path, event.payload["request_id"])
        for action, number, delay in self.setting.meddling:
            if number == len(trace.events) and delay is None:
                getattr(self, action)()
            elif number == len(trace.events):
                self.later(delay, getattr(self, action))

    def check_start(self, event):
        witness, session = self.witness, self.session
        overdue = session.meters["seconds"] > witness.limits.counters.get("seconds", inf) + 0.05
        if witness.stopped_at is not None or session.stopped or session.failed_node or overdue:
            witness.fault("late", f"{event.path} started after the run had ended")

    def on_debug(self, event):
        if event["type"] == "paused":
            self.later(self.witness.luck("step", event["path"]) / 10, self.debugger.step)
            return
        self.trace.entered += event["type"] == "node_enter"
        if is_step(event):
            return
        size = len(json.dumps(event["vars"], ensure_ascii=False, separators=(",", ":")).encode())
        self.trace.frames.append(size)
        if (tracked := internals.tracked_size(self.debugger)) not in (None, size):
            self.witness.fault("missized", f"{event['path']}: {tracked} bytes for {size}")

    # What people do.

    def answer_later(self, path, request_id):
        self.later(8 * self.witness.luck("answer", path) ** 3, self.answer, path, request_id)

    async def answer(self, path, request_id):
        with suppress(LookupError, CheckpointError):  # withdrawn, or the run has left
            if path.endswith(".approval"):
                await self.session.input("approval", {"approved": dice(path) < 70}, request_id)
            else:
                await self.session.input("answered", {"value": dice(path) % 7}, request_id)

    def answer_early(self):
        self.later(0, self.answer, "", None)

    def stop(self):
        self.session.stop()
        self.note_stop()

    def exceed(self):
        self.session.exceed(BudgetExceeded("month", 1, 2))
        self.note_stop()

    def cancel(self):
        self.task.cancel()
        self.later(0, self.note_stop)  # once the loop has delivered it

    def note_stop(self):
        self.witness.stop()
        self.steps_at_stop = self.steps

    def fill_disk(self):
        self.host.disk.broken = True

    def skip(self):
        self.session.request_skip()

    def pause(self):
        if not self.session.paused:
            self.session.pause()
            self.later(0.01 + 3 * self.witness.luck("pause"), self.unpause, self.steps)

    def unpause(self, steps):
        if self.session.paused and self.steps != steps:
            self.witness.fault("late", "steps were taken during a pause")
        self.session.resume()
