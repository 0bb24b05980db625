"""Whose run it is."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from stageflow.values import freeze


class Tenant(NamedTuple):
    """The host's word on who a run is for. Stages can read it, and no graph can set it."""

    id: str
    plan: str | None = None
    metadata: Mapping[str, Any] = freeze({})
