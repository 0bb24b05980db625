"""What surrounds each node's visit when a debugger, a tracer or a journal is attached."""

from typing import TYPE_CHECKING

from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.signals import Terminated
from stageflow.runtime.core.visits import Visit
from stageflow.runtime.nodes.base import Node
from stageflow.runtime.observe.tracing import Tracer

if TYPE_CHECKING:
    from stageflow.runtime.observe.debugger import StepDebugger


class Observer:
    def __init__(self, debugger: "StepDebugger | None", tracer: Tracer | None) -> None:
        self._debugger = debugger
        self._tracer = tracer

    async def visit(self, road: Road, frame: Frame, visit: Visit) -> Node | None:
        node, journal, debugger, span = visit.node, road.run.journal, self._debugger, None
        if journal is not None:
            journal.redo_edits(frame, visit)
        if debugger is not None and not road.replaying:
            await debugger.before(road, frame, visit)
        road.enter(visit)
        if self._tracer is not None and not road.replaying:
            span = self._tracer.start_node(node.id, node.type, node.kind[1], visit.path)
        outcome, error = "completed", None
        try:
            return await node.run(road, frame, visit)
        except Terminated:
            raise
        except Exception as cause:
            failure = road.run.failure(cause, visit)
            outcome, error = "failed", (failure.class_name, failure.message)
            raise failure from None
        except BaseException:
            outcome = "cancelled"
            raise
        finally:
            if span is not None:
                span.end(outcome, error, None)
            is_news = outcome == "completed" and (road.trail is None or road.trail.advance())
            if is_news and debugger is not None:
                debugger.after(frame, visit)
