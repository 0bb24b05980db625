"""Pipelines ready to run. Most runs repeat a graph, so each tenant's latest ones are kept."""

import gc
import json
import re
from collections import Counter, OrderedDict
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, Final, TypeVar
from weakref import WeakSet

from stageflow import Pipeline, PipelineValidationError, check
from stageflow.document import StageNode
from stageflow.exceptions import Problem
from stageflow.graph.catalog import Catalog
from stageflow.graph.problems import Report
from stageflow.phrases import Phrase
from stageflow.runtime.nodes import compiler
from stageflow.runtime.replay.resuming import stored_document
from stageflow.server.plans import ServedPlan
from stageflow.server.service.accounts import LARGE_BYTES, TenantAccount

T = TypeVar("T")

CHECKING_BYTES: Final = 12_000
"""Added to a graph's size as work, since checking 4 KB of expressions can be a stall."""
_ROOM: Final = 100_000_000
"""For all the graphs that are kept, in bytes."""
_TENANT_ROOM: Final = 25_000_000
_MOST_GARBAGE: Final = 40_000_000
_LEAST_WEIGHT: Final = 50_000
_SMALL_DOCUMENT: Final = 8_000
_STRING: Final = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"')
_VALUE_BYTES: Final = {"[": 140, "[]": -60, "{": 340, "{}": -260, ",": 80}
"""For the value that each of these announces, frozen and as a journal stores it."""
_MOST_CODE_BYTES: Final = 65_000_000
"""For nodes and expressions: the bound on the work of checking a graph allows no more."""


class NoRoomYet(Exception):
    """The large graphs of a tenant's other runs fill their part of its memory."""


def _weight(document: str) -> int:
    """About how many bytes a graph takes once it is compiled. The factors are measured."""
    structure = _STRING.sub("", document)
    values = sum(structure.count(mark) * size for mark, size in _VALUE_BYTES.items())
    marks = sum(map(document.count, ",.(+-*<>=&|?")) - structure.count(",")
    code = min(300 * marks + 1_700 * document.count('"type":'), _MOST_CODE_BYTES)
    return 2 * len(document) + values + code


class _Garbage:
    """A graph refers to itself, so only a full collection frees it, and none is due by weight."""

    weight = 0

    @classmethod
    def make_room(cls, weight: int) -> None:
        if cls.weight > _MOST_GARBAGE:
            cls.weight = 0
            gc.collect()
        cls.weight += weight


class _KeptGraph:
    def __init__(self, document: str, weight: int, is_admitted: bool) -> None:
        self.pipeline = Pipeline(json.loads(document), _is_stored=is_admitted)
        self.valid_on: WeakSet[ServedPlan] = WeakSet()
        self.weight = max(weight, _LEAST_WEIGHT)


class _GraphCache:
    """A graph counts against the tenant that brought it, and others that run it share it."""

    def __init__(self) -> None:
        self._owners: dict[str, str] = {}
        self._graphs: dict[str, OrderedDict[str, _KeptGraph]] = {}
        self._weights = Counter[str]()

    def get(self, document: str) -> _KeptGraph | None:
        owner = self._owners.get(document)
        if owner is None:
            return None
        self._graphs[owner].move_to_end(document)
        return self._graphs[owner][document]

    def put(self, tenant: str, document: str, graph: _KeptGraph) -> None:
        if document in self._owners:
            return
        own = self._graphs.setdefault(tenant, OrderedDict())
        own[document], self._owners[document] = graph, tenant
        self._weights[tenant] += graph.weight
        # The newest stays however large, or its run would compile it again after every wait.
        self.trim(tenant, spared=1)
        while self._weights.total() > _ROOM:
            self._drop_oldest(self._weights.most_common(1)[0][0])

    def trim(self, tenant: str, spared: int = 0) -> None:
        while self._weights[tenant] > _TENANT_ROOM and len(self._graphs[tenant]) > spared:
            self._drop_oldest(tenant)

    def _drop_oldest(self, tenant: str) -> None:
        document, graph = self._graphs[tenant].popitem(last=False)
        del self._owners[document]
        self._weights[tenant] -= graph.weight
        if not self._graphs[tenant]:
            del self._graphs[tenant], self._weights[tenant]


_cache = _GraphCache()


async def valid(account: TenantAccount, document: str, plan: ServedPlan) -> Pipeline:
    """The compiled pipeline of a JSON `document`. Raises unless it is valid on `plan`."""
    kept = _cache.get(document)
    if kept and plan in kept.valid_on:
        return kept.pipeline

    def validate(graph: _KeptGraph) -> Pipeline:
        if plan not in graph.valid_on:
            graph.pipeline.validate(plan.policy)
            _compile(graph, plan)
            graph.valid_on.add(plan)
        return graph.pipeline

    return await _compute(account, document, validate, may_refuse=True)


async def take_room(account: TenantAccount, document: str) -> Callable[[], None]:
    """Count a run's graph on the account, until the result is called. Raises `NoRoomYet`."""
    if len(document) < _SMALL_DOCUMENT:
        return lambda: None
    kept = _cache.get(document)
    size = kept.weight if kept else await account.compute(partial(_weight, document), len(document))
    if not account.take_graph(key := hash(document), size):
        raise NoRoomYet
    return partial(account.release_graph, key, size)


async def compiled(account: TenantAccount, document: str, plan: ServedPlan) -> Pipeline:
    """The pipeline of a run that was admitted, so far along that making its session is quick."""
    kept = _cache.get(document)
    if kept and kept.pipeline.compiled is not None:
        return kept.pipeline
    return await _compute(account, document, lambda graph: _compile(graph, plan), may_refuse=False)


async def warnings(
    account: TenantAccount, document: str, plan: ServedPlan, unset: Collection[str]
) -> list[Problem]:
    """The warnings of a document. Raises as `valid` does."""
    found = await _compute(
        account, document, lambda graph: problems(graph.pipeline, plan, unset), may_refuse=True
    )
    if errors := [problem for problem in found if problem.severity == "error"]:
        raise PipelineValidationError(errors)
    return found


def problems(document: Any, plan: ServedPlan, unset: Collection[str]) -> list[Problem]:
    """What `check` finds, and each stage that needs one of the tenant's `unset` secrets."""
    report, catalog = Report(), Catalog(plan.policy)
    for graph in document.root.family() if unset and isinstance(document, Pipeline) else ():
        for node in graph.of_type(StageNode):
            spec = catalog[node.stage].spec
            for name in (name for name in (spec.secrets if spec else ()) if name in unset):
                text = Phrase("missing_secret", stage=node.stage, secret=name)
                report.warn(graph.locate(node, "stage"), text)
    return check(document, plan.policy) + report.problems


def make_room(account: TenantAccount, document: str, may_refuse: bool = True) -> int:
    """Call before a graph is built. Gives its weight, or refuses one that is too large."""
    weight = _weight(document)
    if may_refuse:
        _check_weight(account, document, weight)
    _Garbage.make_room(weight)
    return weight


def check_types(pipeline: Pipeline, variables: dict[str, Any]) -> None:
    """Raise `TypeCheckError` if a starting variable is not of its declared type."""
    if variables:
        compiler.check_starting_frame(pipeline, variables)


def _check_weight(account: TenantAccount, document: str, weight: int) -> None:
    if len(document) >= _SMALL_DOCUMENT:
        account.check_graph(weight)


def _compile(graph: _KeptGraph, plan: ServedPlan) -> Pipeline:
    if graph.pipeline.compiled is None:
        graph.pipeline.require_resumable(plan.policy)
        stored_document(graph.pipeline)
        compiler.compiled(graph.pipeline)
    return graph.pipeline


async def _compute(
    account: TenantAccount, document: str, work: Callable[[_KeptGraph], T], may_refuse: bool
) -> T:
    kept = _cache.get(document)
    if kept is None and len(document) >= LARGE_BYTES:
        _cache.trim(account.tenant)  # or two of the largest would be in memory at once

    def read_and_work() -> tuple[_KeptGraph, T]:
        if kept is None:
            weight = make_room(account, document, may_refuse)
            graph = _KeptGraph(document, weight, is_admitted=not may_refuse)
            return graph, work(graph)
        if may_refuse:
            _check_weight(account, document, kept.weight)
        return kept, work(kept)

    graph, result = await account.compute(read_and_work, len(document) + CHECKING_BYTES, may_refuse)
    _cache.put(account.tenant, document, graph)
    return result
