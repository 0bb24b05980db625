"""Warnings about a run that would meet a limit before it could finish."""

from stageflow.document import MapNode, StageNode
from stageflow.graph.cost.estimate import estimate
from stageflow.graph.cost.known import Known
from stageflow.graph.graph import Graph
from stageflow.graph.problems import Report
from stageflow.graph.validation.work import Work, following
from stageflow.phrases import Phrase


def check_reservations(
    root: Graph, known: Known, report: Report, work: Work, *, together: bool
) -> None:
    """Each stage's reservation by itself; and if `together`, those of the cheapest road."""
    limits = known.catalog.policy.limits.counters
    in_doubt: set[str] = set()
    reported: set[str] = set()
    for graph in root.family() if limits else ():
        if any(known.length(graph, node) for node in graph.of_type(MapNode)):
            in_doubt |= {"cost"} & limits.keys() if known.catalog.policy.limits.prices else set()
            in_doubt |= {"steps", "iterations"} & limits.keys()
        for node in graph.of_type(StageNode):
            for meter, amount in known.reservation(graph, node).items():
                if amount and meter in limits:
                    in_doubt.add(meter)
                    if amount > limits[meter]:
                        reported.add(meter)
                        limit = limits[meter]
                        text = Phrase(
                            "reservation_exceeded", amount=amount, meter=meter, limit=limit
                        )
                        report.warn(graph.locate(node), text)
    if not together or in_doubt <= reported:
        return
    work.spend(2 * len(in_doubt) * sum(map(following, root.family())))
    for meter, bounds in estimate(root, known, in_doubt - reported).meters.items():
        least, limit = bounds.at_least, limits[meter]
        if least > limit:
            text = Phrase("reservation_exceeded.road", amount=least, meter=meter, limit=limit)
            is_of_maps = meter in ("steps", "iterations")
            hint = Phrase("hint.shorten") if is_of_maps else Phrase("hint.stops")
            report.warn(root.place.at("nodes"), text, hint)
