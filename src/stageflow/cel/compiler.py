"""A checked tree to closures, with the cost of its straight-line code added up on the way.

That cost is charged in one go when an evaluation, or a turn of a loop, begins. It counts both
sides of `?:`, `||` and `&&`, so the closures themselves need no counting.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Final

from stageflow.cel import access, calls, containers, control
from stageflow.cel.checker import NAMES
from stageflow.cel.containers import LOOPS, Loop
from stageflow.cel.cost import Code, Evaluation, comparing
from stageflow.cel.errors import UnknownName, blank_controls
from stageflow.cel.functions import FUNCTIONS
from stageflow.cel.syntax import Call, Entry, Index, ListOf, Literal, MapOf, Name, Node, Select
from stageflow.values import MISSING, freeze

_WHERE: Final = 60


class Compiler:
    """Compiles one expression. Like the parser, it takes two Python frames for each level."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.cost = 0
        self.scope: list[tuple[str, Code]] = []
        """The variables of the enclosing macros, by slot, each with the code that reads it."""
        self.slots = 0

    def compile(self, node: Node) -> Code:
        if type(node) is not Call:
            return _NODES[type(node)](self, node)
        macro = _MACROS.get((node.name, node.target is not None))
        return (macro or Compiler.call)(self, node)

    def literal(self, node: Literal) -> Code:
        self.cost += 1
        value = node.value
        return lambda run: value

    def name(self, node: Name) -> Code:
        name, *fields = node.path
        steps, where = [], name
        for field in fields:
            self.cost += 3 + comparing(field)
            steps.append((field, _ending(where)))
            where = f"{where[-_WHERE:]}.{field}"
        for known, code in () if node.rooted else reversed(self.scope):
            if known == name:
                self.cost += 2
                return access.path(code, steps) if steps else code
        self.cost += comparing(name) + (0 if steps else 8)
        return access.variable(name, steps)

    def select(self, node: Select) -> Code:
        """A whole run of `.a.b.c` at once, or one `.?a`."""
        if node.optional:
            self.cost += 12 + comparing(node.field)
            target = self.compile(node.target)
            field, where = node.field, self.text(node.target)
            return lambda run: access.index_optional(run, target(run), field, where)
        steps: list[access.Step] = []
        root: Node = node
        while type(root) is Select and not root.optional:
            self.cost += 3 + comparing(root.field)
            steps.insert(0, (root.field, self.text(root.target)))
            root = root.target
        return access.path(self.compile(root), steps)

    def index(self, node: Index) -> Code:
        self.cost += 12
        target = self.compile(node.target)
        read = access.index_optional if node.optional else access.index
        key, where = self.compile(node.key), self.text(node.target)
        return lambda run: read(run, target(run), key(run), where)

    def list_of(self, node: ListOf) -> Code:
        literals = [e.value for e in node.entries if type(e.value) is Literal and not e.optional]
        if len(literals) == len(node.entries):
            members = freeze([member.value for member in literals])
            return self.literal(Literal(0, 0, 0, "list", members))
        self.cost += 8 + len(node.entries)
        codes = self.marked(node.entries, [*map(self.compile, (e.value for e in node.entries))])
        return containers.list_of(codes, any(entry.optional for entry in node.entries))

    def map_of(self, node: MapOf) -> Code:
        self.cost += 12 + containers.PUT * len(node.entries)
        keys = [*map(self.compile, (e.key for e in node.entries if e.key is not None))]
        values = [*map(self.compile, (e.value for e in node.entries))]
        return containers.map_of(keys, self.marked(node.entries, values))

    def marked(self, entries: list[Entry], values: list[Code]) -> list[Code]:
        self.cost += 3 * sum(entry.optional for entry in entries)
        pairs = zip(entries, values, strict=True)
        return [containers.if_present(code) if entry.optional else code for entry, code in pairs]

    def call(self, node: Call) -> Code:
        operands = node.arguments if node.target is None else [node.target, *node.arguments]
        codes = [*map(self.compile, operands)]
        function = FUNCTIONS.get((node.name, node.target is not None, len(operands)))
        if function is None:
            return _unknown(node.name)
        self.cost += 4 if len(codes) in (1, 2) else 24
        if len(codes) == 1:
            return calls.unary(function, *codes)
        if len(codes) != 2:
            return calls.general(function, codes)
        if type(last := operands[1]) is Literal:
            return calls.with_constant(function, codes[0], last.value)
        return calls.binary(function, *codes)

    def logical(self, node: Call) -> Code:
        self.cost += 2
        left, right = map(self.compile, node.arguments)
        return control.logical(node.name, left, right)

    def conditional(self, node: Call) -> Code:
        self.cost += 2
        condition, then, otherwise = map(self.compile, node.arguments)
        return control.conditional(condition, then, otherwise)

    def has(self, node: Call) -> Code:
        (selection,) = node.arguments
        assert type(selection) is Select
        self.cost += 14 + comparing(selection.field)
        target = self.compile(selection.target)
        field, where = selection.field, self.text(selection.target)
        return lambda run: (
            access.index_optional(run, target(run), field, where).value is not MISSING
        )

    def now(self, node: Call) -> Code:
        self.cost += 4
        return access.now

    def extreme(self, node: Call) -> Code:
        """`math.least` and `math.greatest`, whose arguments are a list if there are several."""
        if len(node.arguments) < 2:
            return self.call(node)
        self.cost += 12 + len(node.arguments)
        numbers = containers.list_of([*map(self.compile, node.arguments)], has_optionals=False)
        return calls.unary(FUNCTIONS[node.name, False, 1], numbers)

    def bind(self, node: Call) -> Code:
        name, initial, body = node.arguments
        self.cost += 3
        value = self.compile(initial)
        with self.declared([name], control.bound_local) as slot:
            return control.bind(slot, value, self.compile(body))

    def fallback(self, node: Call) -> Code:
        assert node.target is not None
        (alternative,) = node.arguments
        self.cost += 5
        return control.fallback(node.name, self.compile(node.target), self.compile(alternative))

    def map_optional(self, node: Call) -> Code:
        assert node.target is not None
        name, body = node.arguments
        self.cost += 8
        target = self.compile(node.target)
        with self.declared([name]) as slot:
            return control.map_optional(node.name, target, slot, self.compile(body))

    def loop(self, node: Call) -> Code:
        assert node.target is not None
        form = LOOPS[node.name]
        count = form.shapes[len(node.arguments)]
        target = self.compile(node.target)
        outside, self.cost = self.cost, 3 + 2 * len(node.arguments)
        with self.declared(node.arguments[:count]) as slot:
            *conditions, body = map(self.compile, node.arguments[count:])
        turn, self.cost = self.cost, outside + 24
        condition = conditions[0] if conditions else None
        return form.build(Loop(node.name, target, slot, count == 2, turn, condition, body))

    @contextmanager
    def declared(
        self, names: Sequence[Node], reader: Callable[[int], Code] = control.local
    ) -> Iterator[int]:
        """Brings a macro's variables into scope, and yields the slot of the first."""
        first = len(self.scope)
        for node in names:
            assert type(node) is Name
            self.scope.append((node.path[0], reader(len(self.scope))))
        self.slots = max(self.slots, len(self.scope))
        yield first
        del self.scope[first:]

    def text(self, node: Node) -> str:
        """What a message calls the value of `node`."""
        return _ending(self.source[max(node.start, node.end - _WHERE - 1) : node.end])


def _ending(text: str) -> str:
    return blank_controls(text if len(text) <= _WHERE else "..." + text[3 - _WHERE :])


def _unknown(name: str) -> Code:
    """CEL lets `unknown() || true` be true, so this fails only when it is evaluated."""

    def fail(run: Evaluation) -> Any:
        raise UnknownName("function", name, NAMES)

    return fail


_NODES: Final[dict[type[Node], Callable[[Compiler, Any], Code]]] = {
    Literal: Compiler.literal,
    Name: Compiler.name,
    Select: Compiler.select,
    Index: Compiler.index,
    ListOf: Compiler.list_of,
    MapOf: Compiler.map_of,
}

# By name, and whether it is called on a target.
_MACROS: Final[dict[tuple[str, bool], Callable[[Compiler, Call], Code]]] = {
    ("||", False): Compiler.logical,
    ("&&", False): Compiler.logical,
    ("?", False): Compiler.conditional,
    ("has", False): Compiler.has,
    ("now", False): Compiler.now,
    ("cel.bind", False): Compiler.bind,
    ("math.least", False): Compiler.extreme,
    ("math.greatest", False): Compiler.extreme,
    ("or", True): Compiler.fallback,
    ("orValue", True): Compiler.fallback,
    ("optMap", True): Compiler.map_optional,
    ("optFlatMap", True): Compiler.map_optional,
    **{(name, True): Compiler.loop for name in LOOPS},
}
