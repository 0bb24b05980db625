"""Pipeline documents: reading, validating and estimating them, all before anything runs."""

from stageflow.graph.cost.estimate import Estimate
from stageflow.graph.graph import Graph
from stageflow.graph.pipeline import Pipeline, check
from stageflow.graph.schema import pipeline_schema

__all__ = ["Estimate", "Graph", "Pipeline", "check", "pipeline_schema"]
