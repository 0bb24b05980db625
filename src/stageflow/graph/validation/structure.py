"""The rules about ids, links, the start, cycles and the bodies of blocks."""

from collections import Counter
from itertools import chain

from stageflow.document import EntryNode, MapNode, ParallelNode, SubpipelineNode, TryNode
from stageflow.exceptions import NestingError
from stageflow.graph.graph import Graph
from stageflow.graph.problems import Report
from stageflow.wording import clip, dotted, printable, quote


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
    for cycle in graph.walk.cycles:
        last = graph.nodes[cycle.last]
        path = next(path for path, target in last.links() if target == cycle.head[0])
        text = f"cycle in the graph: {cycle.spell(map(clip, cycle.head))}"
        hint = "a road may come back on itself only if the policy has allow_cycles"
        report.add("cycle_not_allowed", graph.locate(last, *path), text, hint, label="")


def _check_ids(graph: Graph, report: Report) -> None:
    listed = graph.document.nodes
    if len(graph.nodes) == len(listed) and "".join(graph.nodes).isprintable():
        return
    seen: Counter[str] = Counter()
    for node in listed:
        seen[node.id] += 1
        if seen[node.id] == 2:
            text = f"Duplicate node id: {quote(node.id)}"
            report.add("duplicate_id", graph.locate(node, "id"), text, label="")
        if not node.id.isprintable():
            report.add("invalid_id", graph.locate(node, "id"), "an id must be printable text")


def _check_start(graph: Graph, report: Report) -> None:
    entries, start = graph.of_type(EntryNode), graph.start
    if not start:
        hint: str | None = "add a node of type 'entry', or name the first node in 'entry'"
        report.add("no_entry", graph.place.at("entry"), "The pipeline has no entry", hint)
    elif start not in graph.nodes:
        text = f"entry {quote(start)} not found in the graph"
        hint = report.suggest(start, graph.nodes)
        report.add("unknown_node", graph.place.at("entry"), text, hint)
    elif entries and not isinstance(graph.nodes[start], EntryNode):
        text = f"an entry node must be the start, but the pipeline starts at {quote(start)}"
        report.add("entry_not_start", graph.locate(entries[0]), text)
    for extra in entries[1:]:
        text = f"a pipeline has at most one entry node, and {quote(entries[0].id)} is one"
        report.add("several_entries", graph.locate(extra), text)


def _check_links(graph: Graph, report: Report) -> None:
    targets = set(chain.from_iterable(graph.successors.values()))
    wrong = targets.difference(graph.nodes)
    wrong.update(entry.id for entry in graph.of_type(EntryNode) if entry.id in targets)
    for node in graph.document.nodes if wrong else ():
        for path, target in node.links():
            if target not in wrong or report.full:
                continue
            place, link = graph.locate(node, *path), f"{dotted(path)} {quote(target)}"
            if target in graph.nodes:
                text = f"{link} is the entry node, and nothing may lead to it"
                report.add("link_to_entry", place, text)
            else:
                hint = report.suggest(target, graph.nodes)
                report.add("unknown_node", place, f"{link} not found in the graph", hint)


def _check_branches(graph: Graph, fan: ParallelNode, report: Report) -> None:
    seen = set()
    for index, (name, _) in enumerate(fan.roads()):
        if name in seen:
            text = f"duplicate branch id {quote(name)}"
            report.add("duplicate_branch", graph.locate(fan, "branches", index), text)
        elif not name.isprintable():
            text = "a branch's id must be printable text"
            report.add("invalid_id", graph.locate(fan, "branches", index), text)
        seen.add(name)


def _check_call(graph: Graph, call: SubpipelineNode, report: Report) -> None:
    name = call.subpipeline_id
    if graph.find_subpipeline(name) is None and not report.full:
        hint = report.suggest(name, list(chain.from_iterable(graph.scopes)))
        place = graph.locate(call, "subpipeline_id")
        report.add("unknown_subpipeline", place, f"subpipeline {quote(name)} not found", hint)


def _check_bodies(graph: Graph, report: Report) -> None:
    block: MapNode | TryNode
    try:
        for block in graph.of_type(MapNode):
            _check_map(graph, block, report)
        for block in graph.of_type(TryNode):
            _check_try(graph, block, report)
    except NestingError as error:
        report.add("too_deep", graph.locate(block), str(error))


def _check_map(graph: Graph, each: MapNode, report: Report) -> None:
    if report.full or each.body not in graph.nodes:
        return
    body = graph.region(each.id, each.body)
    if not body:
        text = f"body {quote(each.body)} is outside the map: the road from the map leads there too"
        report.add("leaves_body", graph.locate(each, "body"), text)
    leaks = (source for source in body if not body.issuperset(graph.successors[source]))
    for source in sorted(leaks):
        for path, target in graph.nodes[source].links():
            if target in graph.nodes and target not in body:
                text = f"the road from {quote(source)} to {quote(target)} leaves the body"
                hint = "a pass ends at a node with no next; the map then goes on by itself"
                place = graph.locate(graph.nodes[source], *path)
                report.add("leaves_body", place, text, hint, label=printable(each.id))


def _check_try(graph: Graph, guard: TryNode, report: Report) -> None:
    body = graph.region(guard.id, guard.body)
    for index, handler in enumerate(guard.except_):
        if handler.next in body:
            place = graph.locate(guard, "except", index, "next")
            text = f"the handler {quote(handler.next)} starts inside the body"
            report.add("handler_in_body", place, text)
