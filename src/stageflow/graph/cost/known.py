"""What the document alone decides: the reservations of stages, and the lengths of literal lists."""

from collections.abc import Mapping
from typing import Any, Final

from stageflow import cel
from stageflow.cel.parser import parse
from stageflow.cel.syntax import ListOf
from stageflow.document import MapNode, StageNode
from stageflow.exceptions import BudgetExceeded, StageFlowError
from stageflow.graph.catalog import Catalog
from stageflow.graph.graph import Graph
from stageflow.metering.meters import COST, Amount, Exact, check_amount
from stageflow.metering.prices import PriceList, counted, shown
from stageflow.values import MISSING

# In CEL's units. The expressions are a tenant's, and no run's limits are watching yet.
_EACH_EXPRESSION: Final = 100_000
_ALL_EXPRESSIONS: Final = 5_000_000

_UNLISTED_MODELS: Final = 16
"""Each meter costs a walk of the graph, and with no list in the plan a graph can invent names."""


class Known:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self._units = _ALL_EXPRESSIONS
        self._reservations: dict[int, dict[str, Amount | None]] = {}
        self._costs: dict[int, Exact | None] = {}
        self._models: set[str] = set()
        self._lengths: dict[str, int | None] = {}
        self._constants: dict[str, Any] = {}
        self.errors: dict[str, str] = {}
        """Why each expression failed that reads nothing, by its source."""

    def constant(self, program: cel.Program) -> Any:
        """The value that `program` has in every run, or `MISSING`."""
        if program.names or program.reads_time:
            return MISSING
        if program.source not in self._constants:
            self._constants[program.source] = self._evaluate(program, {})
        return self._constants[program.source]

    def reservation(self, graph: Graph, node: StageNode) -> dict[str, Amount | None]:
        """What each attempt reserves of each meter; None where the data decides."""
        if id(node) not in self._reservations:
            spec = self.catalog[node.stage].spec
            declared, defaults = (spec.reserve, spec.defaults) if spec else ({}, {})
            self._reservations[id(node)] = reserve = {
                meter: self._amount(graph, node, meter, amount, defaults)
                for meter, amount in declared.items()
            } | self._model_reservation(graph, node, defaults)
            prices = self.catalog.policy.limits.price_list
            if COST in reserve or (prices and not prices.keys().isdisjoint(reserve)):
                self._costs[id(node)] = cost = _cost_of(reserve, prices)
                reserve[COST] = None if cost is None else shown(COST, cost)
        return self._reservations[id(node)]

    def count(self, graph: Graph, node: StageNode, meter: str) -> Exact | None:
        """One meter of that, exactly, and as a run counts it."""
        amount = self.reservation(graph, node).get(meter, 0)
        if amount is None:
            return None
        return self._costs.get(id(node), 0) if meter == COST else counted(meter, amount)

    def _model_reservation(
        self, graph: Graph, node: StageNode, defaults: Mapping[str, Any]
    ) -> dict[str, Amount | None]:
        """The same for the meters of the model that the node names, or of each that it may."""
        if (choice := self.catalog[node.stage].model_choice) is None:
            return {}
        allowed = self.catalog.policy.models
        constants, variables, expressions = node.bindings()
        is_computed = choice.argument in variables or choice.argument in expressions
        if is_computed or node.leaves_open({choice.argument}):
            return {name + end: None for name in sorted(allowed or ()) for end in choice.reserve}
        name = constants.get(choice.argument)
        if not isinstance(name, str):
            return {}
        if len(self._models) < _UNLISTED_MODELS and len(name) <= 64:
            self._models.add(name)
        if name not in (self._models if allowed is None else allowed):
            return {}
        return {
            name + end: self._amount(graph, node, name + end, amount, defaults)
            for end, amount in choice.reserve.items()
        }

    def length(self, graph: Graph, node: MapNode) -> int | None:
        """How many items the map has, if that is the same in every run."""
        if node.items not in self._lengths:
            items = self._constant(graph, node.items)
            self._lengths[node.items] = (
                len(items) if isinstance(items, list) else _written_length(node.items)
            )
        return self._lengths[node.items]

    def _amount(
        self,
        graph: Graph,
        node: StageNode,
        meter: str,
        amount: Amount | cel.Program,
        defaults: Mapping[str, Any],
    ) -> Amount | None:
        if not isinstance(amount, cel.Program):
            return amount
        constants, variables, expressions = node.bindings()
        needed = amount.fields("args")
        if variables and (needed is None or not needed.isdisjoint(variables)):
            return None
        if node.leaves_open(needed):
            return None
        for name, source in expressions.items():
            if needed is None or name in needed:
                constants[name] = self._constant(graph, source)
                if constants[name] is MISSING:
                    return None
        try:
            return check_amount(meter, self._evaluate(amount, {"args": {**defaults, **constants}}))
        except StageFlowError:
            return None

    def _constant(self, graph: Graph, source: str) -> Any:
        try:
            program = graph.program(source)
        except StageFlowError:
            return MISSING
        return self.constant(program)

    def _evaluate(self, program: cel.Program, bindings: Mapping[str, Any]) -> Any:
        allowance = cel.Allowance(max(min(self._units, _EACH_EXPRESSION), 0))
        try:
            return program.evaluate(bindings, allowance)
        except BudgetExceeded:
            self._units -= _EACH_EXPRESSION
        except StageFlowError as error:
            if not bindings:
                self.errors[program.source] = str(error)
        finally:
            self._units -= allowance.peak
        return MISSING


def _cost_of(reserve: Mapping[str, Amount | None], prices: PriceList) -> Exact | None:
    counts = {}
    for meter, amount in reserve.items():
        if amount is not None:
            counts[meter] = counted(meter, amount)
        elif meter == COST or prices.get(meter):
            return None
    return prices.as_held(counts).get(COST, 0)


def _written_length(source: str) -> int | None:
    """The length of a list such as `[vars.a, vars.b]`."""
    try:
        tree, _ = parse(source)
    except (StageFlowError, RecursionError):
        return None
    if not isinstance(tree, ListOf) or any(entry.optional for entry in tree.entries):
        return None
    return len(tree.entries)
