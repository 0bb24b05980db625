"""The cheapest and the dearest way from a start to everywhere, in a graph that may have cycles."""

from collections import defaultdict
from collections.abc import Mapping
from heapq import heappop, heappush

from stageflow.graph.cost.span import FREE, Span, Total, unbounded
from stageflow.graph.walks import components

Moves = Mapping[str, Mapping[str, Span]]
"""What it costs to go from each node to each of its targets. A target need not be a key."""


def spans_from(start: str, moves: Moves) -> dict[str, Span]:
    least = _cheapest(start, moves)
    return {name: span.at_least(least[name]) for name, span in _dearest(start, moves).items()}


def _cheapest(start: str, moves: Moves) -> dict[str, Total]:
    least: dict[str, Total] = {}
    queue: list[tuple[Total, str]] = [(0, start)]
    while queue:
        cost, node = heappop(queue)
        if node not in least:
            least[node] = cost
            for target, move in moves.get(node, {}).items():
                heappush(queue, (cost + move.least, target))
    return least


def _dearest(start: str, moves: Moves) -> dict[str, Span]:
    most: dict[str, Span] = defaultdict(lambda: FREE)
    for component in components([start], moves):
        inside = set(component)
        arrival = max((most[node] for node in component), key=_most)
        for node in component:
            if any(move.most for target, move in moves[node].items() if target in inside):
                arrival = arrival.plus(
                    unbounded(node, "the data decides how often the cycle turns")
                )
        for node in component:
            for target, move in moves[node].items():
                if target not in inside:
                    most[target] = max(most[target], arrival.plus(move), key=_most)
    return {name: span for name, span in most.items() if name not in moves}


def _most(span: Span) -> Total:
    return span.most
