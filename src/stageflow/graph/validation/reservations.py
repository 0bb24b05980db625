"""Warnings about a run that would meet a limit before it could finish."""

from stageflow.document import MapNode, StageNode
from stageflow.graph.cost.estimate import estimate
from stageflow.graph.cost.known import Known
from stageflow.graph.graph import Graph
from stageflow.graph.problems import Report
from stageflow.graph.validation.work import Work, following
from stageflow.wording import clip


def check_reservations(
    root: Graph, known: Known, report: Report, work: Work, *, together: bool
) -> None:
    """Each stage's reservation by itself; and if `together`, those of the cheapest road."""
    limits = known.catalog.policy.limits.counters
    in_doubt: set[str] = set()
    reported: set[str] = set()
    for graph in root.family() if limits else ():
        if graph.of_type(MapNode):
            in_doubt |= {"steps", "iterations"} & limits.keys()
        for node in graph.of_type(StageNode):
            for meter, amount in known.reservation(graph, node).items():
                if amount and meter in limits:
                    in_doubt.add(meter)
                    if amount > limits[meter]:
                        reported.add(meter)
                        text = f"reserves {amount} {meter}, and the policy allows {limits[meter]}"
                        report.warn("reservation_exceeded", graph.locate(node), text)
    if not together or in_doubt <= reported:
        return
    work.spend(2 * len(in_doubt) * sum(map(following, root.family())))
    for meter, bounds in estimate(root, known, in_doubt - reported).meters.items():
        if bounds.at_least > limits[meter]:
            needs = f"even the cheapest road needs {bounds.at_least} {clip(meter)}"
            hint = "shorten the list that a map is given"
            if meter not in ("steps", "iterations"):
                hint = "the run stops part of the way, unless stages charge less than they reserve"
            text = f"{needs}, and the policy allows {limits[meter]}"
            report.warn("reservation_exceeded", root.place.at("nodes"), text, hint)
