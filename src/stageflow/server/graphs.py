"""Pipelines ready to run. Most runs repeat a graph, so the latest ones are kept."""

import json
from collections import OrderedDict
from threading import Lock
from typing import Any, Final

from stageflow import Pipeline, PipelineValidationError, Session, check
from stageflow.exceptions import Problem
from stageflow.runtime.nodes.compiler import check_starting_frame
from stageflow.server.plans import ServedPlan

_ROOM: Final = 6_400_000
"""For the documents that are kept, in characters."""
_LEAST_WEIGHT: Final = _ROOM // 128
_LARGEST_KEPT: Final = _ROOM // 8


class _Graph:
    def __init__(self, document: str) -> None:
        self.pipeline = Pipeline.from_dict(json.loads(document))
        self.valid_on: set[ServedPlan] = set()


_kept: OrderedDict[str, _Graph] = OrderedDict()
_keeping = Lock()


def _graph(document: str) -> _Graph:
    with _keeping:
        if document in _kept:
            _kept.move_to_end(document)
            return _kept[document]
    graph = _Graph(document)
    if len(document) <= _LARGEST_KEPT:
        with _keeping:
            _kept[document] = graph
            while sum(max(len(kept), _LEAST_WEIGHT) for kept in _kept) > _ROOM:
                _kept.popitem(last=False)
    return graph


def validate(document: str, plan: ServedPlan) -> None:
    """Raise unless the JSON `document` is a valid pipeline on `plan`."""
    graph = _graph(document)
    if plan not in graph.valid_on:
        graph.pipeline.validate(plan.policy)
        graph.valid_on.add(plan)


def warnings(document: str, plan: ServedPlan) -> list[Problem]:
    """The warnings of a document. Raises as `validate` does."""
    problems = check(_graph(document).pipeline, plan.policy)
    if errors := [problem for problem in problems if problem.severity == "error"]:
        raise PipelineValidationError(errors)
    return problems


def compiled(document: str, plan: ServedPlan) -> Pipeline:
    """The pipeline of a run that was admitted, so far along that making its session is quick."""
    pipeline = _graph(document).pipeline
    if pipeline.compiled is None:
        Session("", pipeline, policy=plan.policy)
    return pipeline


def check_types(document: str, plan: ServedPlan, variables: dict[str, Any]) -> None:
    """Raise `TypeCheckError` if a starting variable is not of its declared type."""
    if variables:
        check_starting_frame(compiled(document, plan), variables)
