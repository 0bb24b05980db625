"""Warnings about a literal that was meant to be computed."""

import re
from collections.abc import Iterator
from typing import Any, Final

from stageflow.document import EXPRESSION, Node, Path, StageNode
from stageflow.graph.problems import Report
from stageflow.graph.validation.dataflow import Dataflow
from stageflow.graph.validation.work import Work
from stageflow.phrases import Phrase
from stageflow.wording import clip, dotted

_NAME: Final = r"(?:vars\.)?(?P<{}>[^\W\d][\w.]{{0,200}}+)"
_PLACEHOLDER: Final = re.compile(
    rf"\{{\{{ ?{_NAME.format('braces')} ?\}}\}}|\$\{{{_NAME.format('dollar')}\}}"
    rf"|\A(?:vars|\$)\.(?P<bare>[^\W\d][\w.]*+)\Z"
)


def check_placeholders(flow: Dataflow, report: Report, work: Work) -> None:
    for node, path, literal in flow.literals:
        for text, is_key in _texts(literal, work):
            if is_key:
                place, label = flow.graph.locate(node, *path), dotted(path, node.id)
                hint: Phrase | None = Phrase("hint.whole_value", key=clip(str(path[-1])))
                hint = Phrase("hint.artifacts_return") if path == ("result",) else hint
                report.warn(place, Phrase("placeholder.key", key=text), hint, label)
                break
            match = _PLACEHOLDER.search(text)
            if match and (hint := _advice(node, path, match)):
                place, label = flow.graph.locate(node, *path), dotted(path, node.id)
                report.warn(place, Phrase("placeholder", placeholder=match[0]), hint, label)
                break


def _texts(literal: Any, work: Work) -> Iterator[tuple[str, bool]]:
    """Each text in it, and each key that looks computed, marked as a key."""
    pending = [literal]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            work.spend(len(value) // 40)
            yield value, False
        elif isinstance(value, (list, dict)):
            work.spend(len(value))
            for key in value if isinstance(value, dict) else ():
                if isinstance(key, str) and key.endswith(EXPRESSION):
                    yield key, True
            pending += value.values() if isinstance(value, dict) else value


def _advice(node: Node, path: Path, match: re.Match[str]) -> Phrase | None:
    name = clip(match["braces"] or match["dollar"] or match["bare"])
    if isinstance(node, StageNode) and not match["bare"]:
        if node.stage == "TemplateStage":  # where "${sum}" is a dollar sign and a field
            return Phrase("hint.template", name=name) if match["braces"] else None
        root, given = name.partition(".")[0], node.arguments
        if any(key in keys for key in (root, f"{root}.$") for keys in (given.const, given.vars)):
            return None  # the stage has templates of its own
    if path == ("result",):
        return Phrase("hint.artifacts_return")
    return Phrase("hint.compute", key=clip(str(path[-1])), name=name)
