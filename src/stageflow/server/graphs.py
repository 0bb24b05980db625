"""Pipelines ready to run. Most runs repeat a graph, so the latest small ones are kept."""

import json
from functools import lru_cache
from typing import Final

from stageflow import Pipeline, Session
from stageflow.server.plans import ServedPlan

_LARGEST_KEPT: Final = 50_000


class _Graph:
    def __init__(self, document: str) -> None:
        self.pipeline = Pipeline.from_dict(json.loads(document))
        self.valid_on: set[ServedPlan] = set()


_kept = lru_cache(128)(_Graph)


def _graph(document: str) -> _Graph:
    return _kept(document) if len(document) <= _LARGEST_KEPT else _Graph(document)


def validate(document: str, plan: ServedPlan) -> None:
    """Raise unless the JSON `document` is a valid pipeline on `plan`."""
    graph = _graph(document)
    if plan not in graph.valid_on:
        graph.pipeline.validate(plan.policy)
        graph.valid_on.add(plan)


def compiled(document: str, plan: ServedPlan) -> Pipeline:
    """The pipeline of a run that was admitted, so far along that making its session is quick."""
    pipeline = _graph(document).pipeline
    if pipeline.compiled is None:
        Session("", pipeline, policy=plan.policy)
    return pipeline
