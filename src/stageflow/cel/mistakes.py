"""What is wrong in an expression whatever its values are, and whether each evaluation meets it.

CEL lets `true || nope()` be true, so a mistake is certain only where nothing can pass it by.
"""

from collections.abc import Iterable, Mapping, Set
from typing import Any

from stageflow.cel import syntax
from stageflow.cel.containers import LOOPS
from stageflow.cel.errors import Mistake

Suspect = tuple[syntax.Node, Mistake | None]
"""A node and its mistake. With none, it is a free variable, which is wrong unless it is bound."""


def find_mistakes(tree: syntax.Node, suspects: Iterable[Suspect], bound: Set[str]) -> list[Mistake]:
    """The `suspects` that the compiler noted, less the names that are `bound`."""
    mistakes: dict[int, Mistake] = {}
    for node, mistake in suspects:
        if isinstance(node, syntax.Name) and node.path[0] not in bound:
            mistake = Mistake("name", node.path[0])
        if mistake is not None:
            mistakes[id(node)] = mistake
    certain = _Search(mistakes).failures(tree, {})
    return [m._replace(certain=m in certain) for m in dict.fromkeys(mistakes.values())]


_Found = frozenset[Mistake]
_NONE: _Found = frozenset()


class _Search:
    def __init__(self, mistakes: Mapping[int, Mistake]) -> None:
        self.mistakes = mistakes

    def failures(self, node: syntax.Node, bound: Mapping[str, _Found]) -> _Found:
        """The mistakes that make `node` fail every time. `bound` has them for `cel.bind`."""
        own = self.mistakes.get(id(node))
        found = {own} if own else set()
        if isinstance(node, syntax.Name) and not node.rooted:
            found |= bound.get(node.path[0], _NONE)
        elif isinstance(node, syntax.Call) and (chosen := self.choice(node, bound)) is not None:
            return chosen | found
        for part in _always_evaluated(node):
            found |= self.failures(part, bound)
        return frozenset(found)

    def choice(self, node: syntax.Call, bound: Mapping[str, _Found]) -> _Found | None:
        """`failures` for the calls that may leave an operand out, or absorb its error."""
        operands = node.arguments
        if node.name in ("||", "&&"):
            left, right = self.failures(operands[0], bound), self.failures(operands[1], bound)
            neutral = node.name == "&&"
            if (left or _is(operands[0], neutral)) and (right or _is(operands[1], neutral)):
                return left | right
            return _NONE
        if node.name == "?":
            if condition := self.failures(operands[0], bound):
                return condition
            then, otherwise = self.failures(operands[1], bound), self.failures(operands[2], bound)
            if _is(operands[0], True) or _is(operands[0], False):
                return then if _is(operands[0], True) else otherwise
            return then | otherwise if then and otherwise else _NONE
        if node.name == "cel.bind" and isinstance(operands[0], syntax.Name):
            value = self.failures(operands[1], bound)
            return self.failures(operands[2], {**bound, operands[0].path[0]: value})
        return None


def _is(node: syntax.Node, value: Any) -> bool:
    return isinstance(node, syntax.Literal) and node.value is value


def _always_evaluated(node: syntax.Node) -> list[syntax.Node]:
    if isinstance(node, syntax.Select):
        return [node.target]
    if isinstance(node, syntax.Index):
        return [node.target, node.key]
    if isinstance(node, (syntax.ListOf, syntax.MapOf)):
        return [part for e in node.entries for part in (e.key, e.value) if part is not None]
    if not isinstance(node, syntax.Call):
        return []
    if node.target is None:
        return node.arguments
    is_lazy = node.name in LOOPS or node.name in ("or", "orValue", "optMap", "optFlatMap")
    return [node.target] if is_lazy else [node.target, *node.arguments]
