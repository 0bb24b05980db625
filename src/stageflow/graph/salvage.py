"""Validating what can be read of a document whose shape is wrong, so one slip hides no other."""

from collections.abc import Mapping
from typing import Any, Final

from msgspec import convert

from stageflow.document import Node
from stageflow.document.base import is_name
from stageflow.exceptions import PipelineDefinitionError, Problem
from stageflow.graph.ceilings import MAX_PROBLEMS
from stageflow.graph.problems import Place
from stageflow.graph.reader import Reader
from stageflow.graph.validation import find_problems
from stageflow.policy import Policy

_CEILINGS: Final = frozenset({"too_many_nodes", "too_deep", "too_large"})
_NEED_EVERY_LINK: Final = frozenset({"handler_in_body", "no_entry", "unknown_artifact"})


def with_the_rest(shape: list[Problem], raw: Any, policy: Policy) -> list[Problem]:
    """`shape`, and then the errors of the nodes that are well formed."""
    if len(shape) >= MAX_PROBLEMS or any(problem.code in _CEILINGS for problem in shape):
        return shape
    stand_ins: list[str] = []
    try:
        root = Reader(_readable(raw, Place(), stand_ins)).root
    except PipelineDefinitionError:
        return shape
    rest = [
        problem
        for problem in find_problems(root, policy, plan=True)
        if problem.code not in _NEED_EVERY_LINK
        and not f"{problem.pointer}/".startswith(tuple(stand_ins))
    ]
    return (shape + rest)[:MAX_PROBLEMS]


def _readable(raw: Any, place: Place, stand_ins: list[str]) -> dict[str, Any]:
    """The graph without its declarations, and with a dead end for each node that is unreadable."""
    raw = raw if isinstance(raw, Mapping) else {}
    nodes, children = raw.get("nodes"), raw.get("subpipelines")
    nodes = list(nodes) if isinstance(nodes, list) and nodes else [None]
    for index, node in enumerate(nodes):
        try:
            convert(node, Node)
        except ValueError:
            nodes[index] = _stand_in(node if isinstance(node, Mapping) else {}, index)
            stand_ins.append(place.at("nodes", index).pointer + "/")
    subpipelines = {
        name: _readable(child, place.at("subpipelines", name), stand_ins)
        for name, child in (children.items() if isinstance(children, Mapping) else ())
        if is_name(name)
    }
    entry = raw["entry"] if is_name(raw.get("entry")) else None
    return {"entry": entry, "nodes": nodes, "subpipelines": subpipelines}


def _stand_in(node: Mapping[Any, Any], index: int) -> dict[str, Any]:
    name = node["id"] if is_name(node.get("id")) else f"nodes[{index}]"
    return {"id": name, "type": "entry" if node.get("type") == "entry" else "terminal"}
