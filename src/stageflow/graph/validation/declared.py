"""The rules about declared types themselves."""

from stageflow.document import Path
from stageflow.graph.graph import Graph
from stageflow.graph.problems import Report
from stageflow.graph.validation.work import PER_TYPE, Work
from stageflow.graph.walks import depth_first
from stageflow.phrases import Phrase
from stageflow.typesystem import BUILT_IN, MAX_CHOICES, Type
from stageflow.wording import clip, dotted


def check_types(graph: Graph, report: Report, work: Work) -> bool:
    """Whether values can be held to them."""
    _check_names(graph, report)
    _check_aliases(graph, report)
    return _check_unions(graph, report, work)


def _check_names(graph: Graph, report: Report) -> None:
    declared = graph.declarations

    def refuse(path: Path, text: Phrase, hint: Phrase | None = None) -> None:
        report.add(graph.place.at(*path), text, hint, label=dotted(path))

    for name in declared.named:
        if name in BUILT_IN or not name.isidentifier():
            refuse(("types", name), Phrase("invalid_name.type", name=name))
    for name in declared.variables:
        if not name.isidentifier():
            refuse(("variables", name), Phrase("invalid_name", name=name))
    known = [*declared.named, *BUILT_IN] if declared.unknown else []
    for section, key, name in declared.unknown:
        hint = report.suggest(name, known)
        refuse((section, key), Phrase("unknown_type", name=name), hint)


def _check_aliases(graph: Graph, report: Report) -> None:
    """A type may hold itself in a list, a map or a field, but may not simply be itself."""
    names = {named: name for name, named in graph.declarations.named.items()}
    stands_for: dict[str, list[str]] = {}
    for named, name in names.items():
        parts, found = list(named.parts), []
        for part in parts:
            if part in names:
                found.append(names[part])
            elif not part.named:
                parts += part.parts
        stands_for[name] = found
    for cycle in depth_first(stands_for, stands_for).cycles if stands_for else ():
        path = ("types", cycle.head[0])
        text = Phrase("invalid_type.cycle", cycle=cycle.spell(map(clip, cycle.head)))
        report.add(graph.place.at(*path), text, label=dotted(path))


def _check_unions(graph: Graph, report: Report, work: Work) -> bool:
    declared, sound = graph.declarations, True
    for section, types in (("types", declared.named), ("variables", declared.variables)):
        for key, whole in types.items():
            inside: set[Type] = set()
            pending = whole.inner() if section == "types" else [whole]
            for part in pending:
                if part not in inside and not part.named:
                    inside.add(part)
                    pending += part.inner()
            work.spend(PER_TYPE * len(pending))
            if any(max(len(t.choices.lists), len(t.choices.dicts)) > MAX_CHOICES for t in inside):
                text = Phrase("invalid_type.union", limit=MAX_CHOICES)
                place = graph.place.at(section, key)
                report.add(place, text, label=dotted((section, key)))
                sound = False
    return sound
