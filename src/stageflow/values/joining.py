"""Adding to a frozen list, in time that follows what is added."""

from typing import Final

from stageflow.values.frozen import FrozenList, GrownList
from stageflow.values.sizes import CONTAINER_BYTES, footprint, json_size

_PIECE: Final = 64
"""Up to this many members are copied, which takes less time and memory than another link."""


def grow(head: FrozenList | GrownList, tail: FrozenList) -> FrozenList | GrownList:
    """`head + tail`. It keeps all that `head` remembers, and leaves `head` as it was."""
    if not head or not tail:
        return head or tail
    joined: FrozenList | GrownList
    if isinstance(head, GrownList):
        earlier, added = head.parts
        has_room = len(added) < _PIECE
        joined = GrownList(earlier, [*added, *tail]) if has_room else GrownList(head, tail)
    elif len(head) < _PIECE:
        joined = FrozenList([*head, *tail])
    else:
        joined = GrownList(head, tail)
    joined.depth = max(head.depth, tail.depth)
    joined.size = head.size and head.size + json_size(tail) - 1
    joined.footprint = head.footprint and head.footprint + footprint(tail) - CONTAINER_BYTES
    if hasattr(head, "passed"):
        joined.passed = head.passed
    return joined


def concat(head: FrozenList | GrownList, tail: FrozenList) -> FrozenList:
    """`grow`, for one who needs the list itself."""
    joined = grow(head, tail)
    return joined.whole() if isinstance(joined, GrownList) else joined
