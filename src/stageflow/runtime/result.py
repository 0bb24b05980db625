"""How a run came out."""

import reprlib
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal, TypeAlias

from stageflow.metering.meters import COST, Amount
from stageflow.metering.prices import money_text
from stageflow.runtime.core.context import Context
from stageflow.runtime.core.events import History
from stageflow.values import to_json

Status: TypeAlias = Literal["completed", "stopped", "budget_exceeded", "waiting"]


@dataclass(slots=True, repr=False)
class SessionResult:
    status: Status
    """The engine's word on the ending, which no terminal can forge."""
    result: dict[str, Any] | None
    """The terminal's `result`, or what stopped the run."""
    artifacts: dict[str, Any]
    meters: dict[str, Amount]
    """Each counter that moved, `seconds`, and the peaks of the limited gauges."""
    context: Context
    """The last frame of the main road."""
    history: History
    waiting: dict[str, Any] | None = None
    """The open requests of a stored run that has stopped to wait."""
    cost: Decimal = Decimal(0)
    """The meter `cost`, exactly."""

    def __repr__(self) -> str:
        # No values of the frame: `asyncio.run` takes the repr of its result, however large.
        return (
            f"SessionResult(status={self.status!r}, result={reprlib.repr(self.result)}, "
            f"artifacts={list(self.artifacts)}, meters={self.meters})"
        )

    def to_dict(self, *, history: bool = True) -> dict[str, Any]:
        """The result as JSON."""
        fields = {
            "status": self.status,
            "result": to_json(self.result),
            "artifacts": to_json(self.artifacts),
            "meters": dict(self.meters),
            "context": {"vars": to_json(self.context.vars)},
            "waiting": to_json(self.waiting),
        }
        if COST in self.meters:
            fields["cost"] = money_text(self.cost)
        if history:
            fields["history"] = [event.to_dict() for event in self.history]
            fields["history_dropped"] = self.history.dropped
        return fields
