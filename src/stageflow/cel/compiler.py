"""A tree to closures, with the cost of its straight-line code added up on the way.

That cost is charged in one go when an evaluation, or a turn of a loop, begins. It counts both
sides of `?:`, `||` and `&&`, so the closures themselves need no counting.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Final

from stageflow.cel import access, calls, containers, control
from stageflow.cel.containers import LOOPS, Loop
from stageflow.cel.cost import Code, Evaluation, comparing
from stageflow.cel.datatypes import KINDS, TYPES
from stageflow.cel.errors import CompileError, Mistake, UnknownName, blank_controls
from stageflow.cel.functions import FUNCTIONS, NAMESPACES, usage
from stageflow.cel.functions.table import Function
from stageflow.cel.mistakes import Span
from stageflow.cel.syntax import Call, Entry, Index, ListOf, Literal, MapOf, Name, Node, Select
from stageflow.phrases import Phrase
from stageflow.values import MISSING, freeze


class Compiler:
    """Compiles one expression. Like the parser, it takes two Python frames for each level."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.cost = 0
        self.scope: list[tuple[str, Code]] = []
        """The variables of the enclosing macros, by slot, each with the code that reads it."""
        self.slots = 0
        self.reads: dict[str, set[str | None]] = {}
        """For each free variable, the keys read from it. `None` stands for any other use."""
        self.unknown_functions: set[str] = set()
        self.reads_time = False
        self.paths: dict[tuple[str, ...], None] = {}
        """Each `name.field.field` that is read from a free variable, as an ordered set."""
        self.suspects: dict[Span, Mistake] = {}
        """Each free variable, unknown function, and literal that its operator cannot take."""
        self.has_bad_operand = False

    def compile(self, node: Node) -> Code:
        if type(node) is not Call:
            return _NODES[type(node)](self, node)
        node = self.qualify(node)
        macro = _MACROS.get((node.name, node.target is not None))
        return (macro or Compiler.call)(self, node)

    def literal(self, node: Literal) -> Code:
        self.cost += 1
        value = node.value
        return lambda run: value

    def name(self, node: Name, key: str | None = None) -> Code:
        self.cost += 2
        return self.local(node) or self.variable(node, [], key)

    def local(self, node: Name) -> Code | None:
        visible = () if node.rooted else reversed(self.scope)
        return next((code for name, code in visible if name == node.name), None)

    def variable(self, node: Name, steps: list[access.Step], key: str | None) -> Code:
        self.cost += comparing(node.name) + (0 if steps else 6)
        path = (node.name, *(field for field, _ in steps))
        if ".".join(path) not in TYPES:
            self.reads.setdefault(node.name, set()).add(key)
            self.suspects[node.start, node.end] = Mistake("name", node.name)
            if steps:
                self.paths[path] = None
        return access.variable(node.name, steps)

    def select(self, node: Select) -> Code:
        """A whole run of `.a.b.c` at once, or one `.?a`."""
        if node.optional:
            self.cost += 12 + comparing(node.field)
            target = self.reader(node.target, node.field)(node.target)
            field, where = node.field, self.text(node.target)
            return lambda run: access.index_optional(run, target(run), field, where)
        steps: list[access.Step] = []
        root: Node = node
        while type(root) is Select and not root.optional:
            self.cost += 3 + comparing(root.field)
            steps.insert(0, (root.field, self.text(root.target)))
            root = root.target
        if type(root) is Name and not self.local(root):
            return self.variable(root, steps, steps[0][0])
        return access.path(self.compile(root), steps)

    def index(self, node: Index) -> Code:
        self.cost += 12
        target = self.reader(node.target, _string_in(node.key))(node.target)
        read = access.index_optional if node.optional else access.index
        key, where = self.compile(node.key), self.text(node.target)
        return lambda run: read(run, target(run), key(run), where)

    def reader(self, container: Node, key: str | None) -> Callable[[Any], Code]:
        """What compiles `container`, noting for a variable that only `key` is read from it."""
        return (lambda node: self.name(node, key)) if type(container) is Name else self.compile

    def list_of(self, node: ListOf) -> Code:
        literals = [e.value for e in node.entries if type(e.value) is Literal and not e.optional]
        if len(literals) == len(node.entries):
            return self.literal(Literal(0, 0, 0, freeze([member.value for member in literals])))
        self.cost += 8 + len(node.entries)
        members = self.marked(node.entries, [*map(self.compile, (e.value for e in node.entries))])
        return containers.list_of(members, any(entry.optional for entry in node.entries))

    def map_of(self, node: MapOf) -> Code:
        self.cost += 12 + containers.PUT * len(node.entries)
        keys = [*map(self.compile, (e.key for e in node.entries if e.key is not None))]
        values = [*map(self.compile, (e.value for e in node.entries))]
        return containers.map_of(keys, self.marked(node.entries, values))

    def marked(self, entries: list[Entry], values: list[Code]) -> list[Code]:
        self.cost += 3 * sum(entry.optional for entry in entries)
        pairs = zip(entries, values, strict=True)
        return [containers.if_present(code) if entry.optional else code for entry, code in pairs]

    def qualify(self, node: Call) -> Call:
        """Reads `math.abs(x)` as a function with a dotted name, not as a method of `math`."""
        target = node.target
        if type(target) is not Name or target.name not in NAMESPACES or self.local(target):
            return node
        name = f"{target.name}.{node.name}"
        if name not in NAMES and node.name in NAMES:
            return node
        return Call(node.start, node.end, node.depth, name, None, node.arguments, target.start)

    def call(self, node: Call) -> Code:
        operands = node.arguments if node.target is None else [node.target, *node.arguments]
        if node.name not in NAMES:
            before = len(self.suspects)
            for operand in operands:  # never run, but their mistakes and their variables count
                self.compile(operand)
            if node.target is not None and len(node.arguments) > 1:
                while len(self.suspects) > before:  # perhaps the variables of a misspelt macro
                    self.suspects.popitem()
            self.suspects[node.start, node.end] = Mistake("function", node.name)
            return self.unknown(node.name)
        function = FUNCTIONS.get((node.name, node.target is not None, len(operands)))
        if function is None:
            raise self.misused(node)
        kinds = tuple(map(_written_kind, operands))
        if any(kinds) and not function.may_take(kinds):
            types = [kind or "any" for kind in kinds]
            self.bad_operand(node, Phrase("type_mismatch.overload", name=node.name, types=types))
        if node.name == "in":
            container = self.reader(operands[1], _string_in(operands[0]))(operands[1])
            return self.apply(function, operands, [self.compile(operands[0]), container])
        return self.apply(function, operands, [*map(self.compile, operands)])

    def apply(self, function: Function, operands: list[Node], codes: list[Code]) -> Code:
        self.cost += 4 if len(codes) in (1, 2) else 24
        if len(codes) == 1:
            return calls.unary(function, *codes)
        if len(codes) != 2:
            return calls.general(function, codes)
        if type(last := operands[1]) is Literal:
            return calls.with_constant(function, codes[0], last.value)
        return calls.binary(function, *codes)

    def unknown(self, name: str) -> Code:
        """CEL lets `unknown() || true` be true, so this fails only when it is evaluated."""
        self.unknown_functions.add(name)

        def fail(run: Evaluation) -> Any:
            raise UnknownName("function", name, NAMES)

        return fail

    def bad_operand(self, node: Node, text: Phrase) -> None:
        self.suspects[node.start, node.end] = Mistake("operand", text)
        self.has_bad_operand = True

    def expect_bool(self, operator: str, operand: Node) -> None:
        if (kind := _written_kind(operand)) and kind != "bool":
            self.bad_operand(operand, Phrase("type_mismatch.bool", operator=operator, got=kind))

    def logical(self, node: Call) -> Code:
        for operand in node.arguments:
            self.expect_bool(node.name, operand)
        self.cost += 2
        left, right = map(self.compile, node.arguments)
        return control.logical(node.name, left, right)

    def conditional(self, node: Call) -> Code:
        self.expect_bool("?", node.arguments[0])
        self.cost += 2
        condition, then, otherwise = map(self.compile, node.arguments)
        return control.conditional(condition, then, otherwise)

    def has(self, node: Call) -> Code:
        (selection,) = self.arguments(node, 1)
        if type(selection) is not Select:
            raise self.misused(node)
        self.cost += 14 + comparing(selection.field)
        target = self.reader(selection.target, selection.field)(selection.target)
        field, where = selection.field, self.text(selection.target)
        return lambda run: (
            access.index_optional(run, target(run), field, where).value is not MISSING
        )

    def now(self, node: Call) -> Code:
        self.arguments(node, 0)
        self.cost += 4
        self.reads_time = True
        return access.now

    def extreme(self, node: Call) -> Code:
        """`math.least` and `math.greatest`, whose arguments are a list if there are several."""
        if len(node.arguments) < 2:
            return self.call(node)
        self.cost += 12 + len(node.arguments)
        numbers = containers.list_of([*map(self.compile, node.arguments)], has_optionals=False)
        return calls.unary(FUNCTIONS[node.name, False, 1], numbers)

    def bind(self, node: Call) -> Code:
        name, initial, body = self.arguments(node, 3)
        self.cost += 3
        value = self.compile(initial)
        with self.declared([name], control.bound_local) as slot:
            return control.bind(slot, value, self.compile(body))

    def fallback(self, node: Call) -> Code:
        assert node.target is not None
        (alternative,) = self.arguments(node, 1)
        self.cost += 5
        return control.fallback(node.name, self.compile(node.target), self.compile(alternative))

    def map_optional(self, node: Call) -> Code:
        assert node.target is not None
        name, body = self.arguments(node, 2)
        self.cost += 8
        target = self.compile(node.target)
        with self.declared([name]) as slot:
            return control.map_optional(node.name, target, slot, self.compile(body))

    def loop(self, node: Call) -> Code:
        assert node.target is not None
        form = LOOPS[node.name]
        count = form.shapes.get(len(node.arguments))
        if count is None:
            raise self.misused(node)
        if (kind := _written_kind(node.target)) not in (None, "list", "map"):
            self.bad_operand(node.target, Phrase("type_mismatch.loop", name=node.name, got=kind))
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
            if type(node) is not Name or node.rooted:
                raise CompileError(Phrase("cel.variable"), self.source, node.start)
            if any(name == node.name for name, _ in self.scope[first:]):
                raise CompileError(Phrase("cel.same_variables"), self.source, node.start)
            self.scope.append((node.name, reader(len(self.scope))))
        self.slots = max(self.slots, len(self.scope))
        yield first
        del self.scope[first:]

    def arguments(self, node: Call, count: int) -> list[Node]:
        if len(node.arguments) != count:
            raise self.misused(node)
        return node.arguments

    def misused(self, node: Call) -> CompileError:
        forms = [_MACRO_USAGE[node.name]] if node.name in _MACRO_USAGE else usage(node.name)
        return CompileError(
            Phrase("cel.usage", name=node.name, forms=forms), self.source, node.offset
        )

    def text(self, node: Node) -> str:
        """What a message calls the value of `node`."""
        if node.end - node.start > 60:
            return "..." + blank_controls(self.source[node.end - 57 : node.end])
        return blank_controls(self.source[node.start : node.end])


def _written_kind(node: Node) -> str | None:
    """The type of a literal; `None` for what only an evaluation can tell."""
    if type(node) is Literal:
        return KINDS[type(node.value)]
    return "list" if type(node) is ListOf else "map" if type(node) is MapOf else None


def _string_in(node: Node) -> str | None:
    return node.value if type(node) is Literal and type(node.value) is str else None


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
_MACRO_USAGE: Final = {
    "has": "has(map.field)",
    "now": "now()",
    "cel.bind": "cel.bind(x, value, expression)",
    "or": "optional.or(optional)",
    "orValue": "optional.orValue(value)",
    "optMap": "optional.optMap(x, value)",
    "optFlatMap": "optional.optFlatMap(x, optional)",
    **{name: f"items.{name}({form.usage})" for name, form in LOOPS.items()},
}
NAMES: Final = dict.fromkeys([*(key[0] for key in FUNCTIONS), *(key[0] for key in _MACROS)])
