"""The `parallel` node."""

from collections.abc import Iterator
from typing import Any, Final

from stageflow import document
from stageflow.exceptions import BranchError
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.node import Node
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.signals import Failure, Halt
from stageflow.runtime.core.visits import Fence, Visit
from stageflow.runtime.core.walker import walk
from stageflow.runtime.nodes.base import Block
from stageflow.runtime.tasks.fanout import Fanout
from stageflow.values import MISSING

_QUOTED: Final = 10_000
"""The most characters that a `BranchError` repeats of its cause. Each level of nesting does."""


class ParallelNode(Block):
    def link(self, spec: document.ParallelNode) -> None:
        self.branches = spec.roads()
        self.cancel_on_error = spec.cancel_on_error
        self.next_id = spec.next
        self.next = self.graph.node(spec.next)

    async def enter(self, road: Road, frame: Frame, visit: Visit) -> Node | None:
        fence = Fence((), visit.scope.fence.joins | {self.next_id})
        journal, frames = road.run.journal, dict[int, Frame]()

        async def run_branch(lane: Road, index: int) -> None:
            name, start = self.branches[index]
            frames[index] = Frame(frame.memory, frame, {})
            if start in fence.joins:  # no node, so nothing else would look at the clock
                return await lane.yield_if_due()
            try:
                await walk(lane, frames[index], visit.inside(name, fence), self.siblings[start])
            except Failure as failure:
                if failure.ends_block is not None:
                    raise
                message = f"branch '{name}' failed: {failure.message:.{_QUOTED}}"
                error = BranchError(message)
                error.__cause__ = failure.error
                wrapped = Failure(error, failure.origin, message)
                wrapped.sources = failure.sources
                raise wrapped from None
            return None

        async def run_branches(lane: Road, indexes: Iterator[int]) -> None:
            for index in indexes:
                await run_branch(lane, index)

        def on_cancel(in_flight: list[int]) -> None:
            given_up = [*in_flight, *range(fanout.started, len(self.branches))]
            names = [self.branches[index][0] for index in given_up]
            road.report("parallel_cancelled", visit, {"branches": names})

        fanout = Fanout(
            road,
            visit,
            len(self.branches),
            run_branches,
            self.cancel_on_error,
            on_cancel,
            label=lambda index: self.branches[index][0],
        )
        try:
            for index in journal.kept(visit, "ended") or ():
                frames[index] = Frame(frame.memory, frame, {})
                frames[index].write(journal.kept(visit, f"branch {index}") or {})
            await fanout.run("eager")
        except Halt:
            ended = dict.fromkeys(sorted(frames.keys() - set(fanout.unfinished)))
            journal.keep(visit, "ended", ended)
            for index in ended:
                journal.keep(visit, f"branch {index}", frames[index].own)
            raise
        finally:
            for branch in frames.values():
                branch.close()
        writes = self._merge(frames)
        merged = sorted(name for name, value in writes.items() if value is not MISSING)
        await self.commit(road, frame, writes)
        road.report("parallel_completed", visit, {"merged": merged})
        return self.next

    def _merge(self, frames: dict[int, Frame]) -> dict[str, Any]:
        """What the branches wrote. A removal clashes with nothing, and yields to a write."""
        writes: dict[str, Any] = {}
        writers: dict[str, str] = {}
        for index, (branch, _) in enumerate(self.branches):
            for name, value in frames[index].own.items():
                if value is MISSING:
                    writes.setdefault(name, MISSING)
                elif writers.setdefault(name, branch) == branch:
                    writes[name] = value
                else:
                    raise BranchError(
                        f"{self.name}: branches '{writers[name]}' and '{branch}' both write {name}"
                    )
        return writes
