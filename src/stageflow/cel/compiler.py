"""One walk over a tree: what it reads, what is wrong with its calls, its code, and its cost.

The cost of straight-line code is charged in one go when an evaluation, or a turn of a loop, begins.
It counts both sides of `?:`, `||` and `&&`, so the code itself needs no counting.
"""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, Final

from stageflow.cel import access, calls, containers, control, lexer
from stageflow.cel.containers import LOOPS, Loop
from stageflow.cel.cost import Code, Evaluation, comparing
from stageflow.cel.datatypes import TYPES
from stageflow.cel.errors import NO_STACK, CompileError, Mistake, UnknownName
from stageflow.cel.functions import FUNCTIONS, NAMESPACES, usage
from stageflow.cel.functions.table import Function
from stageflow.cel.holders import Dotted, Excerpt, Where
from stageflow.cel.mistakes import Suspect
from stageflow.cel.parser import parse
from stageflow.cel.syntax import Call, Entry, Index, ListOf, Literal, MapOf, Name, Node, Select
from stageflow.phrases import Phrase
from stageflow.values import freeze

Read = tuple[list[str], str | None]
"""A path from a free variable, and the key that is then read from it, if that is known."""

_FIELD: Final = 3
_kind: Final = attrgetter("kind")
_TYPE_ROOTS: Final = frozenset(name.partition(".")[0] for name in TYPES)


class Compiler:
    """Compiles one expression. Like the parser, it takes two Python frames for each level."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.cost = 0
        self.scope: list[tuple[str, Code]] = []
        """The variables of the enclosing macros, by slot, each with the code that reads it."""
        self.slots = 0
        self.reads: list[Read] = []
        self.reads_time = False
        self.suspects: list[Suspect] = []
        self.unknown_functions: list[str] = []
        self.has_bad_operand = False
        try:
            self.tree, self.tokens = parse(source)
            self.code = self.compile(self.tree)
        except RecursionError:
            raise CompileError(NO_STACK, source, 0) from None

    def compile(self, node: Node, key: object = None) -> Code:
        """`key` is all that is then read from its value, if that is known."""
        if type(node) is Name:
            return self.name(node, key)
        if type(node) is not Call:
            return _NODES[type(node)](self, node)
        if type(node.target) is Name:
            self.qualify(node, node.target)
        return _MACROS.get((node.name, node.target is not None), Compiler.call)(self, node)

    def literal(self, node: Literal) -> Code:
        self.cost += 1
        return access.Constant(node.value).read

    def name(self, node: Name, key: object = None) -> Code:
        path = node.path
        name = path[0]
        if self.scope and (code := self.local(node)):
            self.cost += 2 + _selecting(path[1:])
            return access.Path(code, path).read if path[1:] else code
        if name not in _TYPE_ROOTS or ".".join(path) not in TYPES:
            self.reads.append((path, key if type(key) is str else None))
            self.suspects.append((node, None))
        if len(path) == 1:
            self.cost += 8 + comparing(name)
            return access.Binding(path).read
        self.cost += _selecting(path) - _FIELD
        return access.Variable(path).read

    def local(self, node: Name) -> Code | None:
        for known, code in () if node.rooted else reversed(self.scope):
            if known == node.path[0]:
                return code
        return None

    def select(self, node: Select) -> Code:
        fields, where = node.fields, self.holder(node)
        code = self.compile(node.target, fields[0])
        if node.optional:
            first, *fields = fields
            self.cost += 12 + comparing(first)
            code = access.Indexing(
                access.index_optional, code, access.Constant(first).read, where
            ).read
            where = Dotted([where, f"?{first}"], 2)
        self.cost += _selecting(fields)
        return access.Path(code, [where, *fields]).read if fields else code

    def index(self, node: Index) -> Code:
        self.cost += 12
        target = self.compile(node.target, _value(node.key))
        read = access.index_optional if node.optional else access.index
        return access.Indexing(read, target, self.compile(node.key), self.holder(node)).read

    def list_of(self, node: ListOf) -> Code:
        literals = [
            e.value.value for e in node.entries if type(e.value) is Literal and not e.optional
        ]
        if len(literals) == len(node.entries):
            return self.literal(Literal(0, 0, "list", freeze(literals)))
        self.cost += 8 + len(node.entries)
        codes = self.marked(node.entries, [*map(self.compile, (e.value for e in node.entries))])
        return containers.list_of(codes, any(entry.optional for entry in node.entries))

    def map_of(self, node: MapOf) -> Code:
        self.cost += 12 + containers.PUT * len(node.entries)
        parts = (part for e in node.entries for part in (e.key, e.value) if part is not None)
        codes = [*map(self.compile, parts)]
        return containers.map_of(codes[::2], self.marked(node.entries, codes[1::2]))

    def marked(self, entries: list[Entry], values: list[Code]) -> list[Code]:
        self.cost += 3 * sum(entry.optional for entry in entries)
        pairs = zip(entries, values, strict=True)
        return [containers.if_present(code) if entry.optional else code for entry, code in pairs]

    def qualify(self, node: Call, target: Name) -> None:
        """Reads `math.abs(x)` as a function with a dotted name, not as a method of `math`."""
        space = target.path[0]
        if space in NAMESPACES and len(target.path) == 1 and not self.local(target):
            name = f"{space}.{node.name}"
            if name in NAMES or node.name not in NAMES:
                node.name, node.target, node.place = name, None, target.start

    def call(self, node: Call) -> Code:
        operands = node.arguments if node.target is None else [node.target, *node.arguments]
        function = FUNCTIONS.get((node.name, node.target is not None, len(operands)))
        if function is None:
            if node.name in NAMES:
                raise self.misused(node)
            before = len(self.suspects)
            for operand in operands:  # never run, but their mistakes and their variables count
                self.compile(operand)
            return self.unknown(node, before)
        if len(operands) != 2:
            if any(kinds := tuple(map(_kind, operands))):
                self.check_kinds(node, function, kinds)
            self.cost += 4 if len(operands) == 1 else 24
            return calls.general(function, [*map(self.compile, operands)])
        left, right = operands
        if left.kind or right.kind:
            self.check_kinds(node, function, (left.kind, right.kind))
        self.cost += 4
        if type(right) is Literal:
            self.cost += 1
            return calls.with_constant(function, self.compile(left), right.value)
        key = _value(left) if node.name == "in" else None
        return calls.Binary(function, self.compile(left), self.compile(right, key)).call

    def check_kinds(self, node: Call, function: Function, kinds: tuple[str | None, ...]) -> None:
        if not function.may_take(kinds):
            types = [kind or "any" for kind in kinds]
            self.bad_operand(node, Phrase("type_mismatch.overload", name=node.name, types=types))

    def bad_operand(self, node: Node, text: Phrase) -> None:
        self.suspects.append((node, Mistake("operand", text)))
        self.has_bad_operand = True

    def unknown(self, node: Call, suspects_before: int) -> Code:
        """CEL lets `unknown() || true` be true, so this fails only when it is evaluated."""
        name = node.name
        if node.target is not None and len(node.arguments) > 1:
            del self.suspects[suspects_before:]  # perhaps the variables of a misspelt macro
        self.suspects.append((node, Mistake("function", name)))
        self.unknown_functions.append(name)

        def fail(run: Evaluation) -> Any:
            raise UnknownName("function", name, NAMES)

        return fail

    def choice(self, node: Call) -> Code:
        """`||`, `&&` and `?:`."""
        for operand in node.arguments[:1] if node.name == "?" else node.arguments:
            if operand.kind not in (None, "bool"):
                text = Phrase("type_mismatch.bool", operator=node.name, got=operand.kind)
                self.bad_operand(operand, text)
        self.cost += 2
        first, second, *third = map(self.compile, node.arguments)
        if third:
            return control.Conditional(first, second, *third).choose
        return control.Logical(node.name == "||", first, second).decide

    def has(self, node: Call) -> Code:
        (read,) = self.arguments(node, 1)
        holder: Node
        where: list[object]
        # The last field is taken off in the tree itself, which is searched for mistakes later.
        if type(read) is Name and len(read.path) > 1:
            holder, field, where = read, read.path.pop(), [*read.path]
        elif type(read) is Select:
            field, where = read.fields.pop(), [self.holder(read), *read.fields]
            holder = read if read.fields else read.target
        else:
            raise self.misused(node)
        self.cost += 14 + comparing(field)
        return access.Presence(self.compile(holder, field), field, Dotted(where, len(where))).test

    def now(self, node: Call) -> Code:
        self.arguments(node, 0)
        self.reads_time = True
        self.cost += 4
        return access.now

    def extreme(self, node: Call) -> Code:
        """`math.least` and `math.greatest`, whose arguments are a list if there are several."""
        if len(node.arguments) < 2:
            return self.call(node)
        self.cost += 12 + len(node.arguments)
        numbers = containers.list_of([*map(self.compile, node.arguments)], has_optionals=False)
        return calls.general(FUNCTIONS[node.name, False, 1], [numbers])

    def bind(self, node: Call) -> Code:
        name, initial, body = self.arguments(node, 3)
        self.cost += 3
        value = self.compile(initial)
        slot = self.declare([name], control.bound_local)
        code = self.compile(body)
        del self.scope[slot:]
        return control.bind(slot, value, code)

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
        slot = self.declare([name])
        code = self.compile(body)
        del self.scope[slot:]
        return control.map_optional(node.name, target, slot, code)

    def loop(self, node: Call) -> Code:
        assert node.target is not None
        form = LOOPS[node.name]
        if (count := form.shapes.get(len(node.arguments))) is None:
            raise self.misused(node)
        if (kind := node.target.kind) not in (None, "list", "map"):
            self.bad_operand(node.target, Phrase("type_mismatch.loop", name=node.name, got=kind))
        target = self.compile(node.target)
        outside, self.cost = self.cost, 3 + 2 * len(node.arguments)
        slot = self.declare(node.arguments[:count])
        *conditions, body = map(self.compile, node.arguments[count:])
        del self.scope[slot:]
        turn, self.cost = self.cost, outside + 24
        condition = conditions[0] if conditions else None
        return form.build(Loop(node.name, target, slot, count == 2, turn, condition, body))

    def declare(self, names: Sequence[Node], reader: Callable[[int], Code] = control.local) -> int:
        """Brings a macro's variables into scope, and gives the slot of the first."""
        first = len(self.scope)
        for node in names:
            if type(node) is not Name or node.rooted or len(node.path) > 1:
                raise lexer.error_at(Phrase("cel.variable"), self.source, node.start)
            if len(self.scope) > first and self.scope[first][0] == node.path[0]:
                raise lexer.error_at(Phrase("cel.same_variables"), self.source, node.start)
            self.scope.append((node.path[0], reader(len(self.scope))))
        self.slots = max(self.slots, len(self.scope))
        return first

    def arguments(self, node: Call, count: int) -> list[Node]:
        if len(node.arguments) != count:
            raise self.misused(node)
        return node.arguments

    def misused(self, node: Call) -> CompileError:
        forms = [_MACRO_USAGE[node.name]] if node.name in _MACRO_USAGE else usage(node.name)
        reason = Phrase("cel.usage", name=node.name, forms=forms)
        return lexer.error_at(reason, self.source, node.place)

    def holder(self, node: Select | Index) -> Where:
        return Excerpt(self.source, node.start, node.place)


def _selecting(fields: list[str]) -> int:
    """The cost of reading them in turn."""
    cost = 0
    for field in fields:
        cost += _FIELD + comparing(field)
    return cost


def _value(node: Node) -> object:
    return node.value if type(node) is Literal else None


_NODES: Final[dict[type[Node], Callable[[Compiler, Any], Code]]] = {
    Literal: Compiler.literal,
    Select: Compiler.select,
    Index: Compiler.index,
    ListOf: Compiler.list_of,
    MapOf: Compiler.map_of,
}

# By name, and whether it is called on a target.
_MACROS: Final[dict[tuple[str, bool], Callable[[Compiler, Call], Code]]] = {
    **{(name, False): Compiler.choice for name in ("||", "&&", "?")},
    ("has", False): Compiler.has,
    ("now", False): Compiler.now,
    ("cel.bind", False): Compiler.bind,
    **{(name, False): Compiler.extreme for name in ("math.least", "math.greatest")},
    **{(name, True): Compiler.fallback for name in ("or", "orValue")},
    **{(name, True): Compiler.map_optional for name in ("optMap", "optFlatMap")},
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
