"""Following a road ahead of its run, as far as a few new values alone decide it.

So an answer that would fail the next condition or stage can go back to its sender.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any, Final

from stageflow import cel
from stageflow.document import ConditionNode, MapNode, Node, StageNode, SwitchNode
from stageflow.exceptions import BudgetExceeded, ExpressionError, TypeCheckError
from stageflow.graph.graph import Graph
from stageflow.stages.registry import find_stage
from stageflow.stages.spec import spec_of
from stageflow.values import MISSING, type_name
from stageflow.wording import quote

# A rehearsal cannot yield, so it is short. What it does not reach is left to the run.
_NODES: Final = 20
_CASES: Final = 100
_COST: Final = 200_000
_TYPE_STEPS: Final = 20


def rehearse(graph: Graph, start: str | None, values: Mapping[str, Any]) -> None:
    """Raise `TypeCheckError` or `ExpressionError` if `values` must fail the road from `start`."""
    rehearsal = _Rehearsal(graph, dict(values))
    with suppress(BudgetExceeded):
        for _ in range(_NODES):
            if start is None or not rehearsal.known:
                return
            start = rehearsal.visit(graph.nodes[start])


class _Rehearsal:
    def __init__(self, graph: Graph, known: dict[str, Any]) -> None:
        self.graph = graph
        self.known = known
        self.cost = 0
        self.turns = iter(range(_TYPE_STEPS))

    def visit(self, node: Node) -> str | None:
        """The node that follows, if that is certain."""
        onward = None
        if isinstance(node, StageNode):
            self.call(node)
            onward = node.next
        elif isinstance(node, ConditionNode):
            onward = self.choose(node, [(node.condition, node.then)], node.else_)
        elif isinstance(node, SwitchNode) and len(node.cases) <= _CASES:
            onward = self.choose(node, [(c.when, c.next) for c in node.cases], node.default)
        elif isinstance(node, MapNode):
            self.value(node, node.items, list, "a list")
        self.forget(node.expose.values())
        return onward

    def call(self, node: StageNode) -> None:
        _, variables, expressions = node.bindings()
        given = {key: self.known[name] for key, name in variables.items() if name in self.known}
        for key, source in islice(expressions.items(), _CASES):
            if (value := self.value(node, source, object, "")) is not MISSING:
                given[key] = value
        stage = find_stage(node.stage)
        for key, value in given.items():
            expected = None if stage is None else spec_of(stage).argument_type(key)
            if expected and (mismatch := expected.mismatch(value, self.turns)):
                raise TypeCheckError(f"{node.id}: argument {quote(key)}{mismatch}")
        self.forget([*node.consume, *node.written()])

    def choose(
        self, node: Node, cases: list[tuple[str, str | None]], otherwise: str | None
    ) -> str | None:
        for source, target in cases:
            verdict = self.value(node, source, bool, "a bool")
            if verdict is not False:
                return target if verdict is True else None
        return otherwise

    def value(self, node: Node, source: str, wanted: type, words: str) -> Any:
        """`MISSING` unless the expression reads some of the known values, and nothing else."""
        program = self.graph.program(source)
        names = program.fields("vars")
        if not names or not names <= self.known.keys() or program.reads_time:
            return MISSING
        allowance = cel.Allowance(_COST - self.cost)
        try:
            value = program.evaluate({"vars": self.known}, allowance)
        except ExpressionError as error:
            raise ExpressionError(f"{node.id}: {error}") from None
        self.cost += allowance.total
        if not isinstance(value, wanted):
            problem = f"{quote(source)} must give {words}, not {type_name(value)}"
            raise TypeCheckError(f"{node.id}: {problem}")
        return value

    def forget(self, names: Iterable[str]) -> None:
        for name in names:
            self.known.pop(name, None)
