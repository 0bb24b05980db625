"""The rules about what each node says that it reads, writes and evaluates."""

from typing import Any, NamedTuple

from stageflow.cel import CompileError, Program
from stageflow.cel.parser import MAX_LENGTH
from stageflow.document import EXPRESSION, EntryNode, Node, Path
from stageflow.document.base import MAX_NAME, Wanted, declare_copies
from stageflow.graph.graph import Graph
from stageflow.graph.problems import Report
from stageflow.graph.validation.work import PER_ENTRY, Work
from stageflow.graph.walks import depth_first
from stageflow.metering.meters import ENGINE_NAMES
from stageflow.phrases import Phrase, shown
from stageflow.wording import clip, dotted


class Expression(NamedTuple):
    node: Node
    path: Path
    program: Program
    wanted: Wanted | None
    sees_output: bool


class Dataflow:
    """Hears each node of one graph, as its `Uses`, and remembers it for the later rules."""

    _node: Node

    def __init__(self, graph: Graph, report: Report, work: Work) -> None:
        self.graph = graph
        self._work = work
        self.report = report
        self.written: dict[str, int] = {}
        """Each variable that is written, and in how many places."""
        self.read: dict[str, tuple[Node, Path]] = {}
        """Each variable that is read, and the first place that reads it."""
        self.expressions: list[Expression] = []
        """Those that compile."""
        self.literals: list[tuple[Node, Path, Any]] = []
        self.bounded: list[tuple[Node, Path, str]] = []
        self.caught: list[tuple[Node, Path, list[str]]] = []
        self._compiles = True
        self._repeats = 0
        """Uses of names that are known, which are paid for together."""

    def check(self) -> None:
        for node in self.graph.document.nodes:
            self._node, self._compiles = node, True
            if node.expose:
                declare_copies(self, node.expose, "expose")
            if node.retry:
                for index, retrier in enumerate(node.retry):
                    self.catches(retrier.error_equals, "retry", index, "error_equals")
            node.declare(self)
            if type(node) is EntryNode and self._compiles:
                self._check_order(node)
        self._work.spend(PER_ENTRY * self._repeats)

    def reads(self, name: str, path: Path) -> None:
        if name in self.read:
            self._repeats += 1
        elif self._is_name(name, path):
            self.read[name] = self._node, path

    def writes(self, name: str | None, path: Path) -> None:
        if name in self.written:
            self._repeats += 1
            self.written[name] += 1
        elif name is not None and self._is_name(name, path):
            self.written[name] = 1

    def names(self, name: str, path: Path) -> None:
        self._is_name(name, path)

    def evaluates(
        self, source: Any, *path: str | int, wanted: Wanted | None = None, output: bool = False
    ) -> None:
        node, position = self._node, None
        self._work.spend(PER_ENTRY)
        try:
            if isinstance(source, str):
                program = self.graph.program(source)
                self.expressions.append(Expression(node, path, program, wanted, output))
                self._work.spend_on(program)
                return
            text = Phrase("invalid_expression.not_text", got=shown(source))
        except CompileError as error:
            self._work.spend(10 + 3 * min(len(source), MAX_LENGTH))
            text = error.phrase
            position = (error.line, error.column)
        self._compiles = False
        place, label = self.graph.locate(node, *path), dotted(path, node.id)
        self.report.add(place, text, label=label, position=position)

    def passes_on(self, literal: Any, *path: str | int) -> None:
        self._work.spend(PER_ENTRY)
        self.literals.append((self._node, path, literal))

    def catches(self, errors: list[str], *path: str | int) -> None:
        self._work.spend(PER_ENTRY * len(errors))
        self.caught.append((self._node, path, errors))

    def bounds(self, meter: str, *path: str | int) -> None:
        self._work.spend(PER_ENTRY)
        self.bounded.append((self._node, path, meter))
        if meter in ENGINE_NAMES:
            self.refuse(Phrase("invalid_budget", meter=meter), *path)

    def refuse(self, text: Phrase, *path: str | int) -> None:
        self.report.add(self.graph.locate(self._node, *path), text)

    def _is_name(self, name: str, path: Path) -> bool:
        self._work.spend(PER_ENTRY)
        if len(name) <= MAX_NAME and name.isidentifier():
            return True
        if not self.report.full:
            place, label = self.graph.locate(self._node, *path), dotted(path, self._node.id)
            self.report.add(place, Phrase("invalid_name", name=name), _name_hint(name), label=label)
        return False

    def _check_order(self, entry: EntryNode) -> None:
        needs, _ = self.graph.entry_needs(entry)
        for cycle in depth_first(needs, needs).cycles:
            names = cycle.spell(clip(key.removesuffix(EXPRESSION)) for key in cycle.head)
            self.refuse(Phrase("variable_cycle", cycle=names), "variables", cycle.head[0])


def _name_hint(name: str) -> Phrase:
    if (bare := name.removeprefix("vars.")).isidentifier() and len(name) <= MAX_NAME:
        return Phrase("hint.bare_name", meant=bare)
    return Phrase("hint.name", limit=MAX_NAME)
