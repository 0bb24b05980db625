"""Storing a new value of a variable as only the difference from its old one.

Whoever reads it back has the old values too. Members are compared by identity: it is quick, and
equality would take 1 for true.
"""

from collections.abc import Iterable, Mapping
from itertools import compress, count
from operator import is_not
from typing import Any, Final, TypeAlias

from stageflow.values import MISSING, FrozenDict, FrozenList, concat, freeze

Patch: TypeAlias = list[Any]
"""The old value's length, and then what changed; or nothing, if it is the very same.

For a text or a list: where the change starts and stops, and what goes there. For a map: the keys
that are dropped, the entries that are set, and a patch for each entry that is changed in part.
"""

_SHORT: Final = 40
"""A text that is no longer takes less room than a patch."""
_LEVELS: Final = 8
"""How far into nested maps a change is followed."""


def split(
    values: Mapping[str, Any], names: Mapping[str, str], old: Mapping[str, Any]
) -> tuple[dict[str, tuple[str, Patch]], dict[str, Any]]:
    """A variable and a patch for each value that has one, and the rest of the values.

    `names` maps a key to its variable.
    """
    patches, rest = {}, dict(values)
    for key, value in values.items():
        variable = names.get(key, key)
        if (patch := _diff(old.get(variable), value, _LEVELS)) is not None:
            patches[key], rest[key] = (variable, patch), None
    return patches, rest


def join(
    patches: Mapping[str, tuple[str, Patch]], rest: dict[str, Any], old: Mapping[str, Any]
) -> dict[str, Any]:
    """Undo `split`. Raises `LookupError` if a patch does not fit."""
    return rest | {key: _apply(old[name], patch) for key, (name, patch) in patches.items()}


def _diff(old: Any, new: Any, levels: int) -> Patch | None:
    """`None` if the two have nothing in common."""
    kind = type(new)
    if (
        kind is not type(old)
        or kind not in (str, FrozenList, FrozenDict)
        or len(old) < _SHORT * (kind is str) + 1
    ):
        return None
    if old is new:
        return []
    if kind is str:
        return [len(old), len(old), len(old), new[len(old) :]] if new.startswith(old) else None
    if kind is FrozenList:
        return _diff_lists(old, new)
    return _diff_maps(old, new, levels) if levels else None


def _diff_lists(old: FrozenList, new: FrozenList) -> Patch | None:
    most = min(len(old), len(new))
    head = _shared(old, new, most)
    tail = _shared(reversed(old), reversed(new), most - head)
    return [len(old), head, len(old) - tail, new[head : len(new) - tail]] if head or tail else None


def _diff_maps(old: FrozenDict, new: FrozenDict, levels: int) -> Patch | None:
    kept = [key for key in old if key in new]
    if not kept or _shared(kept, new, len(kept)) < len(kept):  # the order of keys can be seen
        return None
    changed = {key: value for key, value in new.items() if old.get(key, MISSING) is not value}
    inner = {k: p for k, value in changed.items() if (p := _diff(old.get(k), value, levels - 1))}
    whole = {key: value for key, value in changed.items() if key not in inner}
    return [len(old), dict.fromkeys(old.keys() - new.keys()), whole, inner]


def _shared(old: Iterable[Any], new: Iterable[Any], most: int) -> int:
    """How many members the two begin with in common, up to `most`."""
    return min(next(compress(count(), map(is_not, old, new)), most), most)


def _apply(old: Any, patch: Patch) -> Any:
    if not patch:
        return old
    length, *change = patch
    if not isinstance(old, type(change[-1])) or len(old) != length:
        raise LookupError
    if isinstance(old, dict):
        dropped, whole, inner = change
        kept = {key: value for key, value in old.items() if key not in dropped}
        return freeze(kept | whole | {key: _apply(old[key], inner[key]) for key in inner})
    start, stop, middle = change
    if type(old) is FrozenList and start == length:
        return concat(old, freeze(middle))
    return freeze(old[:start] + middle + old[stop:])
