"""What a durable run records, and what it recalls in place of doing it again.

Resuming is the same walker on the same graph. It takes from the journal whatever would not come out
the same twice (stages, answers, races, edits) or would be dear to redo, and computes the rest.
"""

from asyncio import wait
from collections.abc import Container, Coroutine, Mapping
from contextlib import suppress
from time import perf_counter
from typing import TYPE_CHECKING, Any, Final, TypeVar
from weakref import WeakKeyDictionary

from stageflow.exceptions import BudgetExceeded, CheckpointError, StageInterruptedError
from stageflow.metering.budget import NOTHING
from stageflow.metering.meters import Amount
from stageflow.runtime.core.context import Context
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.questions import Request
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.signals import Failure, Halt, Terminated
from stageflow.runtime.core.visits import Place, Visit
from stageflow.runtime.nodes.wait import WaitNode
from stageflow.runtime.replay import codec, patches
from stageflow.runtime.replay.codec import encode, encode_place, encode_variables, freeze_each
from stageflow.runtime.replay.cursor import Trails
from stageflow.runtime.replay.records import FORMAT, Past
from stageflow.runtime.replay.store import RunStatus, Settlement, Store
from stageflow.runtime.replay.writer import Writer
from stageflow.runtime.tasks.movable import start_task
from stageflow.values import MISSING, freeze

if TYPE_CHECKING:
    from stageflow.graph import Pipeline
    from stageflow.runtime.core.run import Run
    from stageflow.runtime.nodes.compiler import Program
    from stageflow.runtime.nodes.stage import StageNode

_T = TypeVar("_T")
SLOW: Final = 0.001
"""Pure work that took longer than this is recorded, so that resuming buys no free CPU."""
_documents: "WeakKeyDictionary[Pipeline, Any]" = WeakKeyDictionary()


class Journal:
    def __init__(self, run: "Run", store: Store, start: Context, label: str | None) -> None:
        self.store = store
        self.restored = False
        self._run = run
        self._start = start
        self._label = label
        self._past = Past()
        self._trails = Trails(run.events.emit)
        self._writer = Writer(run, store, self._trails)
        self._begun: set[str] = set()
        self._admitted: set[str] = set()
        self._impure: set[str] = set()
        """The paths at which a stage that is marked pure has just cost something."""

    @property
    def carried(self) -> Mapping[str, Amount]:
        """The engine's own meters, as the last stretch left them."""
        return self._past.meters

    # A stretch of the run.

    def resume(self, past: Past, program: "Program") -> None:
        """Carry the bill and the open requests over, before any walking."""
        run, self._past, self.restored = self._run, past, True
        self._writer.sequence, self._trails.stored = past.length, past.trails
        run.restore_meters(past.meters)
        for cost in past.costs:
            run.budget.record(cost)
        for id, (place, routine, deadline, variables) in past.requests.items():
            node = program.routines[routine].nodes[place.node_id or ""]
            assert isinstance(node, WaitNode)
            request = node.request(run, id, place, deadline, past.snapshots.load(variables))
            run.questions.open(request)
            run.questions.unreached[id] = request
        run.questions.answered, run.questions.kept = past.answers, past.kept
        run.clock.banked += perf_counter() - past.began_reading

    async def open(self) -> None:
        header: dict[str, Any] = {} if self._label is None else {"label": self._label}
        if not self.restored:
            header |= {
                "format": FORMAT,
                "pipeline": _encode_pipeline(self._run.session.pipeline),
                "vars": encode_variables(self._start.vars),
            }
        self._run.road.follow(self._trails.main())
        await self._writer.open(header)

    async def settle_lost(self) -> None:
        """Bill the attempts that a crash cut off, and stop if the plan is already spent."""
        run, lost = self._run, self._past.unsettled
        for place, stage, reserved in lost.values():
            run.budget.record(reserved)
            run.billed(place, stage, reserved)
            self._admitted.add(place.path)
            self.settle(place, stage, True, reserved, NOTHING)
        if (exceeded := run.budget.overdrawn()) is not None:
            run.end(exceeded)
        if lost:
            await self.flush()

    async def flush(self) -> None:
        await self._writer.flush()

    async def close(self, status: RunStatus) -> None:
        await self._writer.close(status)

    def note(self, kind: str, *fields: Any) -> None:
        """Add a record to the next commit."""
        self._write(kind, *encode(fields, "the answer"))

    def _write(self, *record: Any) -> None:
        self._writer.records.append(list(record))
        self._writer.kick()

    # Stages.

    async def stage(
        self,
        road: Road,
        visit: Visit,
        node: "StageNode",
        work: Coroutine[Any, Any, Any],
        frame: Frame,
    ) -> Any:
        """The outputs of the attempt `work`, which is not run if they are known."""
        if (recalled := self._recall_instead(road, visit, "stage", work, frame)) is not MISSING:
            return recalled
        began = perf_counter()
        outcome: Any
        try:
            if not node.cls.repeatable and self._past.starts.get(visit.path):
                work.close()
                raise self._refuse_repeat(visit, node)
            returned = await work
            outcome = None if returned is None else node.outputs.needed(returned)
        except Exception as error:
            outcome = self._run.failure(error, visit)
        if not node.pure or outcome is None or (self._impure and visit.path in self._impure):
            self._impure.discard(visit.path)
            self._remember_stage(road, visit, node, outcome)
        elif perf_counter() - began > SLOW:
            self._remember_slow(road, visit, "stage", outcome, frame, node.outputs.fields)
        if isinstance(outcome, Failure):
            raise outcome
        return outcome

    def _refuse_repeat(self, visit: Visit, node: "StageNode") -> StageInterruptedError:
        problem = f"{node.name}: stage '{node.stage_name}' was cut off, and is not repeatable"
        payload = {"stage": node.stage_name, "error": problem}
        self._run.events.emit(("stage_failed", visit, payload, self._run.now()))
        return StageInterruptedError(problem)

    def _remember_stage(self, road: Road, visit: Visit, node: "StageNode", outcome: Any) -> None:
        try:
            self.remember(road, visit, "stage", outcome, node.outputs.fields)
        except CheckpointError as error:
            if not node.pure:  # a pure stage can always be run again
                raise self._unstorable(visit, error) from None

    async def begin(
        self, road: Road, visit: Visit, stage: str, reserved: Mapping[str, Amount]
    ) -> None:
        """Return once the attempt's reservation is stored."""
        place = Place.of(visit)
        if reserved and type(self.store).admit is not Store.admit:
            await self._admit(road, place.path, reserved)
        self._begun.add(place.path)
        self._write("begun", encode_place(place), stage, encode(reserved, "a reservation"))
        await road.park(self._writer.committed())

    async def _admit(self, road: Road, path: str, reserved: Mapping[str, Amount]) -> None:
        self._admitted.add(path)
        admitting = start_task(self._run.loop, self.store.admit(self._run.id, path, reserved))
        try:
            await road.outlast(admitting)
        finally:
            admitting.cancel()
            await wait([admitting])
            refusal = None if admitting.cancelled() else admitting.exception()
        if refusal is not None:  # the host's own failure is nothing for a graph to catch
            self._run.end(refusal)
            raise refusal if isinstance(refusal, BudgetExceeded) else Halt
        if road.halted:
            raise Halt

    def settle(
        self,
        origin: Visit | Place,
        stage: str,
        started: bool,
        cost: Mapping[str, Amount],
        charged: Container[str],
    ) -> None:
        path, writer = origin.path, self._writer
        if started:
            self._write("settled", path, encode(cost, "a charge"))
            writer.settlements += [
                Settlement(path, stage, meter, amount, meter in charged)
                for meter, amount in cost.items()
                if amount
            ]
        elif path in self._begun:
            self._write("unstarted", path)
        if isinstance(origin, Visit) and cost and path not in self._begun:
            self._impure.add(path)
        if path in self._admitted:
            writer.released.append(path)
            writer.kick()
        self._begun.discard(path)
        self._admitted.discard(path)

    # Outcomes.

    async def memo(
        self,
        road: Road,
        visit: Visit,
        part: str,
        work: Coroutine[Any, Any, _T],
        frame: Frame | None,
    ) -> _T:
        """The value of pure `work`: recalled, or else computed, and recorded if that was slow."""
        outcome = self._recall_instead(road, visit, part, work, frame)
        if outcome is MISSING:
            began = perf_counter()
            try:
                outcome = await work
            except Exception as error:
                outcome = self._run.failure(error, visit)
            if perf_counter() - began > SLOW:
                self._remember_slow(road, visit, part, outcome, frame, NOTHING)
            if isinstance(outcome, Failure):
                raise outcome
        return outcome  # type: ignore[no-any-return]

    def _remember_slow(
        self,
        road: Road,
        visit: Visit,
        part: str,
        outcome: Any,
        frame: Frame | None,
        names: Mapping[str, str],
    ) -> None:
        with suppress(CheckpointError):  # such as a CEL type: it is computed again
            if frame is not None and isinstance(outcome, dict):
                changes, rest = patches.split(outcome, names, frame)
                if changes:
                    data = encode([changes, rest], "a value")
                    return self._write_outcome(road, visit, part, "patched", data)
            self.remember(road, visit, part, outcome)
        return None

    def remember(
        self, road: Road, visit: Visit, part: str, outcome: Any, names: Mapping[str, str] = NOTHING
    ) -> None:
        """`names` maps a stage's outputs to their variables."""
        data: Any
        if isinstance(outcome, Failure):
            kind, data = "failure", codec.encode_failure(outcome)
        elif isinstance(outcome, Terminated):
            result, artifacts = outcome.args
            kind, data = "terminal", [encode(result, "the result"), encode_variables(artifacts)]
        elif isinstance(outcome, dict):
            kind, data = "value", encode_variables(outcome, names)
        else:
            kind, data = "value", encode(outcome, "a value")
        self._write_outcome(road, visit, part, kind, data)

    def _write_outcome(self, road: Road, visit: Visit, part: str, kind: str, data: Any) -> None:
        assert road.trail is not None
        self._write("outcome", visit.path, part, kind, road.trail.position, data)

    def recall(self, road: Road, visit: Visit, part: str, frame: Frame | None = None) -> Any:
        """Return or raise what was remembered. `MISSING` if nothing was."""
        outcomes = self._past.outcomes
        outcome = outcomes.pop((visit.path, part), None) if outcomes else None
        if outcome is None:
            return MISSING
        assert road.trail is not None
        if outcome.kind == "patched":
            assert frame is not None
            values = patches.join(outcome.data[0], freeze_each(outcome.data[1]), frame)
            if values is not MISSING:
                road.trail.position = outcome.position
            return values
        road.trail.position = outcome.position
        if outcome.kind == "failure":
            raise codec.decode_failure(outcome.data)
        if outcome.kind == "terminal":
            raise Terminated(freeze(outcome.data[0]), freeze_each(outcome.data[1]))
        return freeze_each(outcome.data)

    def _recall_instead(
        self,
        road: Road,
        visit: Visit,
        part: str,
        work: Coroutine[Any, Any, Any],
        frame: Frame | None,
    ) -> Any:
        recalled = None
        try:
            recalled = self.recall(road, visit, part, frame)
        finally:
            if recalled is not MISSING:
                work.close()
        return recalled

    def capped(self, road: Road, visit: Visit, capped: bool) -> bool:
        """Whether the plan ended a node's retries here. The plan of the time decided for good."""
        if visit.path in self._past.capped:
            return True
        if road.replaying:
            return False
        if capped:
            self._write("capped", visit.path)
        return capped

    # What people did.

    def asked(self, request: Request, node: WaitNode, variables: Mapping[str, Any]) -> None:
        """Store a request with the variables needed to check its answer in another process."""
        assert isinstance(request.origin, Visit)
        try:
            needed = self._past.snapshots.take(variables)
        except CheckpointError as error:
            raise self._unstorable(request.origin, error) from None
        place, routine = encode_place(Place.of(request.origin)), node.routine.graph.place.path
        self._write("asked", request.id, place, routine, request.deadline, needed)

    def edit(self, frame: Frame, visit: Visit, name: str, value: Any) -> None:
        stored = [] if value is MISSING else [encode(value, f"variable '{name}'")]
        frame.try_write({name: value})
        self._write("edited", visit.path, name, *stored)

    def redo_edits(self, frame: Frame, visit: Visit) -> None:
        if self._past.edits:
            frame.write(self._past.edits.pop(visit.path, {}))

    def _unstorable(self, visit: Visit, error: CheckpointError) -> Halt:
        """End the run: that a value cannot be stored is nothing for a graph to catch."""
        self._run.end(CheckpointError(f"{visit.node.name}: {error}"), visit)
        return Halt()


def _encode_pipeline(pipeline: "Pipeline") -> Any:
    """A pipeline never changes, so all of its runs share the work."""
    if pipeline not in _documents:
        _documents[pipeline] = encode(pipeline.to_dict(), "the pipeline")
    return _documents[pipeline]
