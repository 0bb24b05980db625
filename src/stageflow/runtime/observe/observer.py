"""What surrounds each visit when a debugger or a tracer is attached."""

from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.node import Node
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.signals import Terminated
from stageflow.runtime.core.visits import Visit
from stageflow.runtime.observe.debugger import StepDebugger
from stageflow.runtime.observe.tracing import Tracer


class Observer:
    def __init__(self, debugger: StepDebugger | None, tracer: Tracer | None) -> None:
        self._debugger = debugger
        self._tracer = tracer

    async def step(self, road: Road, frame: Frame, visit: Visit, node: Node) -> Node | None:
        debugger, span, is_new = self._debugger, None, not road.cursor.replaying
        if debugger is not None and is_new:
            await debugger.before(road, frame, visit, node)
        if self._tracer is not None and is_new:
            span = self._tracer.start_node(node.id, node.type, node.kind[1], visit.path)
        outcome, error = "completed", None
        try:
            return await road.enter(frame, visit, node)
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
            if outcome == "completed" and debugger is not None and not road.cursor.replaying:
                debugger.after(frame, visit)
