"""The one interpreter: it follows a road from node to node."""

from stageflow.exceptions import BudgetExceeded
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.node import Node
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.signals import Halt
from stageflow.runtime.core.visits import OPEN, Scope, Visit


async def walk(road: Road, frame: Frame, scope: Scope, node: Node | None) -> Node | None:
    """Run nodes until the road ends. If it leaves the scope instead, gives the node it reached."""
    run, fence = road.run, scope.fence
    now, step = run.now, run.step
    while node is not None and (fence is OPEN or fence.holds(node.id)):
        visit = Visit(scope, node)
        if node.cyclic:
            turns = scope.turns = scope.turns or {}
            visit.turn = turns[node.id] = turns.get(node.id, 0) + 1
        try:
            if now() >= run.slicer.check_at:
                await road.clear_to_enter()
            node = await step(road, frame, visit, node)
        except Exception as error:
            failure = run.failure(error, visit)
            failure.node_id = visit.node.id
            raise failure from None
        except BudgetExceeded as exceeded:
            run.end(exceeded, visit)
            raise Halt from None
        except Halt:
            run.blame(visit)
            raise
    return node
