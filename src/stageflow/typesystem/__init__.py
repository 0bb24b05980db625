"""Declared types, and the one checker of variables, arguments, outputs and payloads."""

from stageflow.typesystem.bounds import Bounds
from stageflow.typesystem.checker import MAX_CHOICES, Misfit, find_misfit
from stageflow.typesystem.model import ANY, NULL, Type, union
from stageflow.typesystem.structure import Structure
from stageflow.typesystem.syntax import BUILT_IN, MAX_NESTING, parse_type

__all__ = [
    "ANY",
    "BUILT_IN",
    "MAX_CHOICES",
    "MAX_NESTING",
    "NULL",
    "Bounds",
    "Misfit",
    "Structure",
    "Type",
    "find_misfit",
    "parse_type",
    "union",
]
