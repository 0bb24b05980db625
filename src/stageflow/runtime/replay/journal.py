"""What a stored run records, and what it recalls in place of doing it again.

Resuming is the same walker on the same graph, from the last checkpoint. It takes from the journal
whatever could come out otherwise (the host's stages, answers, races, edits) and computes the rest.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import chain
from math import inf
from typing import Any, Final, TypeVar

from stageflow.exceptions import CheckpointError, StageInterruptedError
from stageflow.metering.budget import NOTHING, Hold
from stageflow.metering.clock import Pause
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.journal import Journal, PassLog, Recordable, Walking
from stageflow.runtime.core.node import Node
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.run import Invoke, Invoked, Run, Step
from stageflow.runtime.core.signals import Failure, Halt, Terminated
from stageflow.runtime.core.suspensions import Request
from stageflow.runtime.core.visits import StoredVisit, Visit
from stageflow.runtime.replay import codec, patches
from stageflow.runtime.replay.bills import BillLog
from stageflow.runtime.replay.checkpoint import Checkpoint, jump
from stageflow.runtime.replay.codec import encode, encode_variables, encode_visit, freeze_each
from stageflow.runtime.replay.cursor import Positions, ReplayCursor
from stageflow.runtime.replay.excerpts import FailedPass, excerpts_of
from stageflow.runtime.replay.format1 import Format1Positions
from stageflow.runtime.replay.passes import StoredPassLog, cursor_of
from stageflow.runtime.replay.records import Asked, StoredRun
from stageflow.runtime.replay.store import RunStatus, Store
from stageflow.runtime.replay.writer import Writer
from stageflow.values import MISSING, Pulse, freeze

_T = TypeVar("_T")
_PASSING_BYTES: Final = 750
"""Walking again past a node or a pass takes about as long as reading this many bytes."""


class StoredJournal(Journal):
    """`stored` is what the log says so far, and `header` makes what its next entry opens with."""

    can_wait = True

    def __init__(
        self, run: Run, store: Store, stored: StoredRun, header: Callable[[], dict[str, Any]]
    ) -> None:
        self.carried = stored.meters
        self.is_restored = stored.length > 0
        self.checkpoint = Checkpoint()
        self.excerpts = excerpts_of(stored)
        self.unreached_failures = {path: stored.held.get(path, []) for path in stored.failed_passes}
        """The `sources` of each failed pass until it is walked again. A retry undoes those too."""
        self.positions = Positions(run.events.emit)
        if stored.format1 is not None:
            self.positions = Format1Positions(run.events.emit)
            self.positions.old = stored.format1
        self.positions.stored = stored.positions
        self._run = run
        self._store = store
        self._stored = stored
        self._header = header
        self._prepared: dict[str, Any] | None = None
        self._writer = Writer(run, store, self.positions, stored.length, stored.spared)
        self._bills = BillLog(run, stored, self._writer)
        self._fixed: dict[str, dict[tuple[str, str], Any]] = {}
        """What `fix` gave the visits that are open, by stem."""
        self._overtaken: list[Any] = []
        """The `sources` of the failures that a halt came before. A retry undoes those too."""
        self._failed_passes: list[str] = []
        self._inner_step: Step
        self._inner_invoke: Invoke

    # A segment of the run.

    def prepare(self) -> None:
        self._prepared = self._header()

    async def open(self, road: Walking) -> None:
        run = self._run
        self._inner_step, run.step = run.step, self._step
        self._inner_invoke, run.invoke = run.invoke, self._invoke
        run.usage.budget.check_every_step()
        road.follow(cursor := self.positions.cursor(None, None, self.is_restored))
        cursor.excuse(road.activity)
        with Pause(road.activity):  # connecting to a store is not the graph's doing
            header, self._prepared = self._prepared or self._header(), None
            await self._writer.open(header | self._label())

    async def settle_lost(self) -> None:
        run = self._run
        self._bills.settle_lost()
        if (exceeded := run.usage.budget.overdrawn()) is not None:
            run.end(exceeded)
        if self._stored.unsettled:
            await self.flush()

    async def flush(self) -> None:
        await self._writer.flush()

    async def close(self, status: RunStatus, failure: Failure | None) -> None:
        closing: dict[str, Any] = {"status": status}
        if failure is not None:
            unreached = chain.from_iterable(self.unreached_failures.values())
            closing["failure"] = [*failure.sources, *self._overtaken, *unreached]
        if status != "waiting" and (ended_at := self._run.ended_at) is not None:
            closing["ended_at"] = ended_at.path
        if status == "waiting":
            suspended = self._run.lanes.suspended
            closing["timers"] = [each.origin.path for each in suspended if each.kind == "timer"]
            if self._failed_passes:
                closing["failed_passes"] = self._failed_passes
            with suppress(CheckpointError):  # such as a CEL type in a variable: it is walked again
                closing = self._checkpoint() | closing
        await self._writer.close(status, closing)

    def _checkpoint(self) -> dict[str, Any]:
        """One is written when that costs less than walking again would. So the log stays linear."""
        run, stored, checkpoint = self._run, self._stored, self.checkpoint
        backlog: float = stored.backlog + self._writer.written + run.usage.allowance.total
        backlog += _PASSING_BYTES * self.positions.passed if stored.format1 is None else inf
        requests = []
        for id in run.questions.requests:
            visit, graph, deadline, checkpoint.states[id, "request"] = stored.requests[id]
            requests.append([id, encode_visit(visit), graph, deadline])
        if (state := checkpoint.encode(stored.variables, backlog)) is None:
            return {}
        state |= {
            "requests": requests,
            "spent": encode(run.usage.spent_by_stages(), "a sum"),
        }
        fixed = (pair for visit in self._fixed.values() for pair in visit.items())
        early = ((type, *answer) for type, kept in run.questions.kept.items() for answer in kept)
        records = [["result", *key, "value", value] for key, value in fixed]
        records += [["kept", *answer] for answer in early]
        records = [*checkpoint.records, *encode(records, "an answer")]
        restated = {"positions": checkpoint.positions, "records": records}
        return {"checkpoint": state, **self._label(), **restated}

    def _label(self) -> dict[str, str]:
        return {} if self._stored.label is None else {"label": self._stored.label}

    # Visits.

    async def _step(self, road: Road, frame: Frame, visit: Visit, node: Node) -> Node | None:
        cursor, stored = cursor_of(road), self._stored
        if stored.states and (marked := jump(stored.states, cursor, frame, visit.scope, node)):
            return marked
        if stored.edits:
            frame.write(stored.edits.pop(visit.path, {}))
        entered_at = cursor.position
        try:
            onward = await self._inner_step(road, frame, visit, node)
        except Terminated:
            cursor.count_step()
            raise
        except Exception as error:
            failure = self._run.failure(error, visit)
            failure.sources.append(
                ("road", cursor.key, cursor.position if node.is_block else entered_at)
            )
            if not node.is_block:
                failure.sources.append(("visit", visit.stem))
            raise failure from None
        except Halt:
            if self._run.ending == "waiting":
                self.checkpoint.mark(cursor, entered_at, frame, visit)
            raise
        finally:
            if self._fixed and self._run.ending is None:
                self._fixed.pop(visit.stem, None)
        cursor.count_step()
        cursor.leave_behind()
        return onward

    def passes(self, road: Walking, visit: Visit) -> PassLog:
        return StoredPassLog(self, cursor_of(road), visit)

    def set_aside(self, failure: Failure) -> None:
        self._overtaken += failure.sources

    def keep_failed(self, passes: Mapping[str, FailedPass], passed: int) -> None:
        """`passed` is how much of the walk lay in them. A checkpoint saves none of that."""
        if self._run.ending == "waiting":
            self.positions.passed -= passed
            self._failed_passes += passes
            for path, (sources, excerpt) in passes.items():
                if excerpt is None:
                    self._writer.add("held", path, sources)
                self.checkpoint.restate(excerpt)

    def keep(self, visit: Visit, part: str, state: Mapping[Any, Any]) -> None:
        if self._run.ending == "waiting":
            self.checkpoint.states[visit.path, part] = state

    def kept(self, visit: Visit, part: str) -> Mapping[Any, Any] | None:
        states = self._stored.states
        return states.pop((visit.path, part), None) if states else None

    def fix(self, visit: Visit, part: str, value: _T) -> _T:
        key = visit.path, part
        fixed = self._fixed.get(visit.stem, {})
        if key in fixed:
            return fixed[key]  # type: ignore[no-any-return]
        if key in self._stored.results:
            value = freeze(self._stored.results.pop(key)[1])
        elif value is None:
            return value
        else:
            self.remember(visit, part, value)
        self._fixed.setdefault(visit.stem, {})[key] = value
        return value

    def edit(self, frame: Frame, visit: Visit, name: str, value: Any) -> None:
        stored = [] if value is MISSING else [encode(value, f"variable '{name}'")]
        frame.try_write({name: value})
        self._writer.add("edited", visit.path, name, *stored)

    # Stages.

    async def _invoke(
        self, road: Road, frame: Frame, visit: Visit, call: Recordable, _: object
    ) -> Invoked:
        cursor, arguments = cursor_of(road), None
        is_new = not cursor.replaying
        try:
            outcome = self.recall(cursor, visit, "stage", frame)
            if outcome is MISSING:
                outcome, arguments = await self._attempt(road, frame, visit, call)
                if is_new and (type(outcome) is not dict or not call.is_recomputed):
                    self._remember_call(visit, call, outcome, frame)
        except Failure as recalled:
            outcome = recalled
        cursor.count_progress()
        if isinstance(outcome, Failure):
            raise outcome
        return outcome, arguments

    async def _attempt(
        self, road: Road, frame: Frame, visit: Visit, call: Recordable
    ) -> tuple[Any, Mapping[str, Any] | None]:
        run = self._run
        if not call.is_repeatable and self._stored.starts.get(visit.path):
            stage = call.stage_name
            problem = f"{visit.node.name}: stage '{stage}' was cut off, and is not repeatable"
            run.events.emit(("stage_failed", visit, {"stage": stage, "error": problem}, run.now()))
            failure = run.failure(StageInterruptedError(problem), visit)
            failure.sources.append(("cut off", visit.path))
            return failure, None
        try:
            begin = None if call.is_pure else self._bills.begin
            returned, arguments = await self._inner_invoke(road, frame, visit, call, begin)
            return None if returned is None else call.needed(returned), arguments
        except Exception as error:
            return run.failure(error, visit), None

    def _remember_call(self, visit: Visit, call: Recordable, outcome: Any, frame: Frame) -> None:
        try:
            if type(outcome) is not dict:
                return self.remember(visit, "stage", outcome)
            changes, rest = patches.split(outcome, call.variables, frame)
            data = encode_variables(rest, call.variables)
            form, data = (
                ("patched", [encode(changes, "an output"), data]) if changes else ("value", data)
            )
            return self._writer.add("result", visit.path, "stage", form, data)
        except CheckpointError as error:
            raise self._unstorable(visit, error) from None

    def charged(self) -> None:
        self._store.charged(self._run.id)

    def settle(
        self, visit: Visit, call: Recordable, started: bool, hold: Hold | None, charged: Any
    ) -> None:
        self._bills.settle(visit, call, started, hold, charged)
        if states := self.checkpoint.states:  # its road left it behind, and has already unwound
            for ledger in visit.scope.ledgers[1:]:
                if (key := (ledger.block or "", "spent")) in states:
                    states[key] = ledger.spent_by_stages()

    # Outcomes.

    def remember(self, visit: Visit, part: str, outcome: Any) -> None:
        form = "value"
        data: Any
        if isinstance(outcome, Terminated):
            result, artifacts = outcome.args
            artifacts = encode_variables(artifacts, pulse=Pulse(self._run.heed_deadline))
            form, data = "terminal", [encode(result, "the result"), artifacts]
        elif isinstance(outcome, Failure):
            form, data = "failure", codec.encode_failure(outcome)
        else:
            data = encode(outcome, "a value")
        self._writer.add("result", visit.path, part, form, data)

    def recall(self, cursor: ReplayCursor, visit: Visit, part: str, frame: Any = NOTHING) -> Any:
        """Return or raise what was remembered. `MISSING` if nothing was."""
        results = self._stored.results
        if not results or (result := results.pop((visit.path, part), None)) is None:
            return MISSING
        form, data = result
        if form == "patched":
            try:
                data = patches.join(data[0], freeze_each(data[1]), frame)
            except LookupError:  # in format 1, where what it was made from was not recorded
                return MISSING
        cursor.pass_over(visit.path, part)
        if form == "failure":
            raise codec.decode_failure(data)
        if form == "terminal":
            raise Terminated(freeze(data[0]), freeze_each(data[1]))
        return freeze_each(data)

    # Questions.

    def asked(self, request: Request, graph: Any, variables: dict[str, Any], is_new: bool) -> None:
        stored, visit = self._stored, StoredVisit.of(request.origin)
        if is_new:
            try:
                changes, rest = patches.split(variables, NOTHING, stored.last_asked)
                pulse = Pulse(self._run.heed_deadline)
                changed = [
                    encode(changes, "a variable", pulse),
                    encode_variables(rest, pulse=pulse),
                ]
            except CheckpointError as error:
                raise self._unstorable(request.origin, error) from None
            self._writer.add(
                "request", request.id, encode_visit(visit), graph, request.deadline, changed
            )
            stored.last_askers |= dict.fromkeys(variables, request.id)
        if request.is_open:
            stored.requests[request.id] = Asked(visit, graph, request.deadline, variables)
        for name, value in variables.items():  # patches go by identity, which a reading loses
            if stored.last_askers.get(name) == request.id:
                stored.last_asked[name] = value

    def note(self, kind: str, *fields: Any) -> None:
        self._writer.add(kind, *encode(fields, "the answer"))
        if kind in ("answered", "expired", "withdrawn"):
            self._stored.requests.pop(fields[0], None)

    def _unstorable(self, visit: Visit | StoredVisit, error: CheckpointError) -> Halt:
        """End the run: that a value cannot be stored is nothing for a graph to catch."""
        self._run.end(CheckpointError(f"{visit.node_id}: {error}"), visit)
        return Halt()
