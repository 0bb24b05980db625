"""Storing a list or a text that slow pure work made longer as only what was added.

Whoever recalls the work has walked back to the same frame, and finds the rest there.
"""

from collections.abc import Mapping
from operator import is_
from typing import Any, TypeAlias

from stageflow.runtime.frame import Frame
from stageflow.values import MISSING, FrozenList, concat

Heads: TypeAlias = dict[str, tuple[str, int]]
"""For each value that was cut, the variable that holds its beginning, and the length of that."""


def split(
    values: Mapping[str, Any], names: Mapping[str, str], frame: Frame
) -> tuple[Heads, dict[str, Any]]:
    """Cut from each value what its variable holds already. `names` maps a key to its variable."""
    heads: Heads = {}
    tails = dict(values)
    for key, value in values.items():
        variable = names.get(key, key)
        if _extends(value, head := frame.get(variable)):
            heads[key], tails[key] = (variable, len(head)), value[len(head) :]
    return heads, tails


def join(heads: Heads, tails: dict[str, Any], frame: Frame) -> Any:
    """Undo `split`. `MISSING` if a head is not there, as when a pure stage's code has changed."""
    for key, (variable, length) in heads.items():
        head, tail = frame.get(variable), tails[key]
        if type(head) is not type(tail) or len(head) != length:
            return MISSING
        tails[key] = head + tail if type(head) is str else concat(head, tail)
    return tails


def _extends(value: Any, head: Any) -> bool:
    if type(value) is str and type(head) is str:
        return bool(head) and value.startswith(head)
    if type(value) is FrozenList and type(head) is FrozenList:
        # By identity: it is quick, and equality would take 1 for true.
        return 0 < len(head) <= len(value) and all(map(is_, head, value))
    return False
