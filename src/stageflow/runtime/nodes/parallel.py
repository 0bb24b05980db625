"""The `parallel` node."""

from collections.abc import Iterator
from typing import Any, Final

from stageflow.exceptions import BranchError
from stageflow.graph import document
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.signals import Failure
from stageflow.runtime.core.visits import Fence, Visit
from stageflow.runtime.core.walker import walk
from stageflow.runtime.nodes.base import Block, Node
from stageflow.runtime.tasks.fanout import Fanout
from stageflow.values import MISSING

_QUOTED: Final = 10_000
"""The most characters that a `BranchError` repeats of its cause. Each level of nesting does."""


class ParallelNode(Block):
    def link(self, spec: document.ParallelNode) -> None:
        self.branches = [(name, self.routine.node(start)) for name, start in spec.roads()]
        self.cancel_on_error = spec.cancel_on_error
        self.next = self.routine.node(spec.next)

    async def enter(self, road: Road, frame: Frame, visit: Visit) -> Node | None:
        fence = Fence((), visit.scope.fence.joins | {self.next})
        frames: list[Frame] = []

        async def run_branch(lane: Road, index: int) -> None:
            name, start = self.branches[index]
            frames.append(Frame(frame.scale, frame, {}))  # branches start in order
            if start in fence.joins:  # no node, so nothing else would look at the clock
                return await lane.breathe()
            try:
                await walk(lane, frames[index], visit.inside(name, fence), start)
            except Failure as failure:
                message = f"branch '{name}' failed: {failure.message:.{_QUOTED}}"
                error = BranchError(message)
                error.__cause__ = failure.error
                raise Failure(error, failure.origin, message) from None
            return None

        async def run_branches(lane: Road, indexes: Iterator[int]) -> None:
            for index in indexes:
                await run_branch(lane, index)

        def on_cancel(in_flight: list[int]) -> None:
            given_up = [*in_flight, *range(fanout.started, len(self.branches))]
            names = [self.branches[index][0] for index in given_up]
            road.report("parallel_cancelled", visit, {"branches": names})

        fanout = Fanout(
            road, visit, len(self.branches), run_branches, self.cancel_on_error, on_cancel
        )
        try:
            await fanout.run("eager")
        finally:
            for branch in frames:
                branch.close()
        writes = self._merge(frames)
        merged = sorted(name for name, value in writes.items() if value is not MISSING)
        await self.commit(road, frame, writes)
        road.report("parallel_completed", visit, {"merged": merged})
        return self.next

    def _merge(self, frames: list[Frame]) -> dict[str, Any]:
        """What the branches wrote. A removal clashes with nothing, and yields to a write."""
        writes: dict[str, Any] = {}
        writers: dict[str, str] = {}
        for (branch, _), frame in zip(self.branches, frames, strict=True):
            for name, value in frame.own.items():
                if value is MISSING:
                    writes.setdefault(name, MISSING)
                elif writers.setdefault(name, branch) == branch:
                    writes[name] = value
                else:
                    raise BranchError(
                        f"{self.name}: branches '{writers[name]}' and '{branch}' both write {name}"
                    )
        return writes
