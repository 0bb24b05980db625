"""Checked pipelines. Most runs repeat a graph, so the latest small ones are kept."""

import json
from functools import lru_cache
from typing import Final

from stageflow.graph import Pipeline
from stageflow.server.plans import ServedPlan

_LARGEST_KEPT: Final = 50_000


def checked(document: str, plan: ServedPlan) -> Pipeline:
    """The pipeline in the JSON `document`. Raises unless it is valid on `plan`."""
    return (_kept if len(document) <= _LARGEST_KEPT else _check)(document, plan)


def _check(document: str, plan: ServedPlan) -> Pipeline:
    pipeline = Pipeline.from_dict(json.loads(document))
    pipeline.validate(plan.policy)
    return pipeline


_kept = lru_cache(128)(_check)
