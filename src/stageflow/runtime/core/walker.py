"""The one interpreter: it follows a road from node to node."""

from stageflow.exceptions import BudgetExceeded
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.signals import Halt
from stageflow.runtime.core.visits import OPEN, Scope, Visit
from stageflow.runtime.nodes.base import Node


async def walk(road: Road, frame: Frame, scope: Scope, node: Node | None) -> Node | None:
    """Run nodes until the road ends. If it leaves the scope instead, gives the node it reached."""
    run, fence, now = road.run, scope.fence, road.run.now
    turns: dict[Node, int] | None = None
    while node is not None and (fence is OPEN or fence.holds(node)):
        visit = Visit(scope, node)
        if node.cyclic:
            turns = turns or {}
            visit.turn = turns[node] = turns.get(node, 0) + 1
        try:
            if now() >= run.pace.alarm:
                await road.attend()
            if run.observer is None:
                road.enter(visit)
                node = await node.run(road, frame, visit)
            else:
                node = await run.observer.visit(road, frame, visit)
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
