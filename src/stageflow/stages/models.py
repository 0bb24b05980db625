"""How a stage lets a graph choose a named model, for the checks that come before a run."""

from collections.abc import Mapping
from typing import NamedTuple

from stageflow import cel


class ModelChoice(NamedTuple):
    """A stage class that has one keeps it as `model_choice`."""

    argument: str
    """The argument that holds the name."""
    reserve: Mapping[str, cel.Program]
    """What an attempt reserves of the model's meters, by what follows the name in each."""
