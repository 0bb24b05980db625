"""Every operator and function. Each module enters its own in the one table when it is imported."""

from typing import Final

from stageflow.cel.functions import (  # noqa: F401
    conversions,
    formatting,
    numbers,
    operators,
    optionals,
    patterns,
    strings,
    times,
)
from stageflow.cel.functions.table import FUNCTIONS, usage

NAMESPACES: Final = {"cel", *(name.partition(".")[0] for name, _, _ in FUNCTIONS if "." in name)}

__all__ = ["FUNCTIONS", "NAMESPACES", "usage"]
