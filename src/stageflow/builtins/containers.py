"""Lists and objects as results: sized from their sources, in batches that can be interrupted.

The engine would otherwise walk each result in one go, which takes as long as a tenant likes.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from math import inf
from typing import Any, Final

from stageflow.builtins.base import BuiltinStage
from stageflow.values import FrozenDict, FrozenList, GrownList, assemble, freeze, json_size

BATCH: Final = 128
"""Members handled between two chances for the event loop."""

MAX_LENGTH: Final = 16_000_000
"""The most items or characters in one result, where no `frame_bytes` sets a limit."""


def batches(members: Iterable[Any]) -> Iterator[list[Any]]:
    rest = iter(members)
    while batch := list(islice(rest, BATCH)):
        yield batch


class ContainerStage(BuiltinStage):
    """Works in weights, which add up: a member weighs its bytes as JSON and one comma.

    With no `frame_bytes` nothing is sized, and every weight is 0.
    """

    def weight(self, frozen: FrozenList | GrownList | FrozenDict) -> int:
        limit = self._attempt.size_limit
        if limit == inf or not frozen:
            return 0
        size = json_size(frozen, limit)
        self._attempt.require_size(size)
        return size - 1

    async def weigh(self, members: list[Any] | dict[Any, Any]) -> int:
        """The weight of a list or dict of frozen values that has not been sized yet."""
        if self._attempt.size_limit == inf:
            return 0
        weight = 0
        is_dict = isinstance(members, dict)
        for batch in batches(members.items() if isinstance(members, dict) else members):
            weight += self.weight(freeze(dict(batch) if is_dict else batch))
            await self._attempt.yield_if_due()
        return weight

    def require_room(self, weight: int, length: int) -> None:
        """Refuse a result that is about to be built."""
        if weight:
            self._attempt.require_size(weight + 1)
        elif length > MAX_LENGTH:
            raise self.refusal(f"the result would pass {MAX_LENGTH:,} items")

    async def seal_subset(self, result: Any, weight: int, source: FrozenList | FrozenDict) -> Any:
        """Freeze a result whose members are all from `source`, and so fit the types that it did."""
        frozen = await self.seal(result, weight, source.depth)
        self.keep_checks(frozen, source, len(frozen))
        return frozen

    def keep_checks(self, result: Any, source: Any, count: int) -> None:
        """Spare the checker the first `count` members of `result`, which are from `source`."""
        if hasattr(source, "passed"):
            from stageflow.typesystem.memo import inherit  # not for `import stageflow` to load

            inherit(result, source, count)

    async def seal(self, result: list[Any] | dict[Any, Any], weight: int, deepest: int) -> Any:
        """Freeze a result whose members come from containers at most `deepest` levels deep."""
        depth = 1
        for batch in batches(result.values() if isinstance(result, dict) else result):
            depth = max(depth, freeze(batch).depth)
            if depth == deepest:
                break
            await self._attempt.yield_if_due()
        return assemble(result, depth, weight and weight + 1)
