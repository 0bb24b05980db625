"""A block's body: what can be reached from its start and not from its `next`.

Walking on from `next` for every block would be quadratic. So each node met from the start is
judged by two searches in lockstep, on from `next` and back from the node, and the first to finish
decides. For a body that only its block leads into, the backward search ends at once.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Final

from stageflow.exceptions import NestingError
from stageflow.graph.ceilings import MAX_NESTING, MAX_REGION_WORK
from stageflow.phrases import Phrase

Links = Mapping[str, Sequence[str]]

TANGLED: Final = Phrase("too_deep.overlap", limit=MAX_NESTING, links=MAX_REGION_WORK)


class Effort:
    """The work left for an analysis that a contrived graph could make quadratic."""

    def __init__(self, units: int = MAX_REGION_WORK) -> None:
        self.units = units

    def spend(self, units: int) -> None:
        self.units -= units
        if self.units < 0:
            raise NestingError(TANGLED)


class Regions:
    """Finds the regions of one block. What it learns for one start serves the next."""

    def __init__(
        self, block: str, after: str | None, forward: Links, backward: Links, effort: Effort
    ) -> None:
        self._block = block
        self._forward = forward
        self._backward = backward
        self._effort = effort
        seeds = [after] if after is not None and after != block and after in forward else []
        self._after = set(seeds)
        """Known to be reachable from `next`."""
        self._apart = {block}
        """Known not to be."""
        self._onward = self._search(seeds, forward, self._after) if seeds else None

    def starting_at(self, start: str) -> set[str]:
        region: set[str] = set()
        pending = [start]
        while pending:
            node = pending.pop()
            if node in region or node == self._block or node not in self._forward:
                continue
            if not self._follows_next(node):
                region.add(node)
                pending += self._forward[node]
                self._effort.spend(len(self._forward[node]) + 1)
        return region

    def _follows_next(self, node: str) -> bool:
        if node in self._after:
            return True
        if self._onward is None or node in self._apart:
            return False
        behind = {node}
        for earlier in self._search([node], self._backward, behind):
            self._effort.spend(2)
            later = next(self._onward, None)
            if earlier in self._after or later in behind:
                return True
            if later is None:
                self._onward = None
                return False
        self._apart |= behind
        return False

    def _search(self, queue: list[str], links: Links, seen: set[str]) -> Iterator[str]:
        """Breadth first, pausing at every link. It gives the block's id for one that is no news."""
        for node in queue:
            for target in links.get(node, ()):
                if target in self._apart:
                    yield self._block
                    continue
                if target not in seen:
                    seen.add(target)
                    queue.append(target)
                yield target
