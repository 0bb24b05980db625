"""The rules about ids, links, the start, cycles and the bodies of blocks."""

from collections import Counter
from itertools import chain

from stageflow.document import EntryNode, MapNode, ParallelNode, SubpipelineNode, TryNode
from stageflow.exceptions import NestingError
from stageflow.graph.graph import Graph
from stageflow.graph.problems import Report
from stageflow.graph.regions import TANGLED
from stageflow.phrases import Phrase
from stageflow.wording import clip, dotted, printable


def check_structure(graph: Graph, report: Report) -> None:
    _check_ids(graph, report)
    _check_start(graph, report)
    _check_links(graph, report)
    for fan in graph.of_type(ParallelNode):
        _check_branches(graph, fan, report)
    for call in graph.of_type(SubpipelineNode):
        _check_call(graph, call, report)
    if len(graph.nodes) == len(graph.document.nodes):  # else an id does not say which block
        _check_bodies(graph, report)


def check_cycles(graph: Graph, report: Report) -> None:
    for cycle in graph.walk.cycles if graph.cyclic else ():
        last = graph.nodes[cycle.last]
        path = next(path for path, target in last.links() if target == cycle.head[0])
        text = Phrase("cycle_not_allowed", cycle=cycle.spell(map(clip, cycle.head)))
        report.add(graph.locate(last, *path), text, Phrase("hint.cycle"), label="")


def _check_ids(graph: Graph, report: Report) -> None:
    listed = graph.document.nodes
    if len(graph.nodes) == len(listed) and "".join(graph.nodes).isprintable():
        return
    seen: Counter[str] = Counter()
    for node in listed:
        seen[node.id] += 1
        if seen[node.id] == 2:
            report.add(graph.locate(node, "id"), Phrase("duplicate_id", id=node.id), label="")
        if not node.id.isprintable():
            report.add(graph.locate(node, "id"), Phrase("invalid_id"))


def _check_start(graph: Graph, report: Report) -> None:
    entries, start = graph.of_type(EntryNode), graph.start
    if not start:
        report.add(graph.place.at("entry"), Phrase("no_entry"), Phrase("hint.entry"))
    elif start not in graph.nodes:
        text = Phrase("unknown_node", field="entry", target=start)
        hint = report.suggest(start, graph.nodes)
        report.add(graph.place.at("entry"), text, hint)
    elif entries and not isinstance(graph.nodes[start], EntryNode):
        report.add(graph.locate(entries[0]), Phrase("entry_not_start", start=start))
    for extra in entries[1:]:
        report.add(graph.locate(extra), Phrase("several_entries", first=entries[0].id))


def _check_links(graph: Graph, report: Report) -> None:
    targets = set(chain.from_iterable(graph.successors.values()))
    wrong = targets.difference(graph.nodes)
    wrong.update(entry.id for entry in graph.of_type(EntryNode) if entry.id in targets)
    for node in graph.document.nodes if wrong else ():
        for path, target in node.links():
            if target not in wrong or report.full:
                continue
            place, field = graph.locate(node, *path), dotted(path)
            if target in graph.nodes:
                report.add(place, Phrase("link_to_entry", field=field, target=target))
            else:
                hint = report.suggest(target, graph.nodes)
                report.add(place, Phrase("unknown_node", field=field, target=target), hint)


def _check_branches(graph: Graph, fan: ParallelNode, report: Report) -> None:
    seen = set()
    for index, (name, _) in enumerate(fan.roads()):
        if name in seen:
            report.add(graph.locate(fan, "branches", index), Phrase("duplicate_branch", id=name))
        elif not name.isprintable():
            report.add(graph.locate(fan, "branches", index), Phrase("invalid_id.branch"))
        seen.add(name)


def _check_call(graph: Graph, call: SubpipelineNode, report: Report) -> None:
    name = call.subpipeline_id
    if graph.find_subpipeline(name) is None and not report.full:
        hint = report.suggest(name, list(chain.from_iterable(graph.scopes)))
        place = graph.locate(call, "subpipeline_id")
        report.add(place, Phrase("unknown_subpipeline", name=name), hint)


def _check_bodies(graph: Graph, report: Report) -> None:
    block: MapNode | TryNode
    try:
        for block in graph.of_type(MapNode):
            _check_map(graph, block, report)
        for block in graph.of_type(TryNode):
            _check_try(graph, block, report)
    except NestingError:
        report.add(graph.locate(block), TANGLED)


def _check_map(graph: Graph, each: MapNode, report: Report) -> None:
    if report.full or each.body not in graph.nodes:
        return
    body = graph.region(each.id, each.body)
    if not body:
        report.add(graph.locate(each, "body"), Phrase("leaves_body.start", body=each.body))
    leaks = (source for source in body if not body.issuperset(graph.successors[source]))
    for source in sorted(leaks):
        for path, target in graph.nodes[source].links():
            if target in graph.nodes and target not in body:
                text = Phrase("leaves_body", source=source, target=target)
                place = graph.locate(graph.nodes[source], *path)
                report.add(place, text, Phrase("hint.pass"), label=printable(each.id))


def _check_try(graph: Graph, guard: TryNode, report: Report) -> None:
    body = graph.region(guard.id, guard.body)
    for index, handler in enumerate(guard.except_):
        if handler.next in body:
            place = graph.locate(guard, "except", index, "next")
            report.add(place, Phrase("handler_in_body", handler=handler.next))
