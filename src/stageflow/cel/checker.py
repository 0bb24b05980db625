"""Between parsing and compiling: what an expression reads, and what is wrong with its calls.

Validation needs no more than this, so it builds no closures.
"""

from collections.abc import Callable, Sequence
from typing import Any, Final

from stageflow.cel.containers import LOOPS
from stageflow.cel.datatypes import TYPES
from stageflow.cel.errors import NO_STACK, CompileError, Mistake
from stageflow.cel.functions import FUNCTIONS, NAMESPACES, usage
from stageflow.cel.mistakes import Suspect
from stageflow.cel.parser import parse
from stageflow.cel.syntax import Call, Index, ListOf, Literal, MapOf, Name, Node, Select
from stageflow.phrases import Phrase

Read = tuple[list[str], str | None]
"""A path from a free variable, and the key that is then read from it, if that is known."""


class Checker:
    """Checks one expression, and leaves its tree as the compiler expects it."""

    __slots__ = (
        "has_bad_operand",
        "reads",
        "reads_time",
        "scope",
        "source",
        "suspects",
        "tokens",
        "tree",
        "unknown_functions",
    )

    def __init__(self, source: str) -> None:
        self.source = source
        self.scope: list[str] = []
        """The variables of the enclosing macros."""
        self.reads: list[Read] = []
        self.unknown_functions: list[str] = []
        self.reads_time = False
        self.suspects: list[Suspect] = []
        self.has_bad_operand = False
        try:
            self.tree, self.tokens = parse(source)
            self.check(self.tree)
        except RecursionError:
            raise CompileError(NO_STACK, source, 0) from None

    def check(self, *nodes: Node) -> None:
        """Like the parser, it takes two Python frames for each level."""
        for node in nodes:
            if type(node) is Name:
                self.name(node)
            elif type(node) is Call:
                if type(node.target) is Name:
                    self.qualify(node, node.target)
                _MACROS.get((node.name, node.target is not None), Checker.call)(self, node)
            elif type(node) is not Literal:
                _NODES[type(node)](self, node)

    def name(self, node: Name, key: str | None = None) -> None:
        path = node.path
        if (node.rooted or path[0] not in self.scope) and ".".join(path) not in TYPES:
            self.reads.append((path, key))
            self.suspects.append((node, None))

    def reader(self, container: Node, key: Node | str) -> Callable[[Any], None]:
        """What checks `container`, noting for a variable that only `key` is read from it."""
        named = key.value if type(key) is Literal else key
        if type(container) is Name and type(named) is str:
            return lambda node: self.name(node, named)
        return self.check

    def select(self, node: Select) -> None:
        self.reader(node.target, node.field)(node.target)

    def index(self, node: Index) -> None:
        self.reader(node.target, node.key)(node.target)
        self.check(node.key)

    def container(self, node: ListOf | MapOf) -> None:
        for entry in node.entries:
            if entry.key is not None:
                self.check(entry.key)
            if type(entry.value) is not Literal:
                self.check(entry.value)

    def qualify(self, node: Call, target: Name) -> None:
        """Reads `math.abs(x)` as a function with a dotted name, not as a method of `math`."""
        space, *fields = target.path
        if space in NAMESPACES and not fields and (target.rooted or space not in self.scope):
            name = f"{space}.{node.name}"
            if name in NAMES or node.name not in NAMES:
                node.name, node.target, node.offset = name, None, target.start

    def call(self, node: Call) -> None:
        operands = node.arguments if node.target is None else [node.target, *node.arguments]
        function = FUNCTIONS.get((node.name, node.target is not None, len(operands)))
        if function is None:
            if node.name in NAMES:
                raise self.misused(node)
            before = len(self.suspects)
            self.check(*operands)  # never run, but their mistakes and their variables count
            if node.target is not None and len(node.arguments) > 1:
                del self.suspects[before:]  # perhaps the variables of a misspelt macro
            self.suspects.append((node, Mistake("function", node.name)))
            self.unknown_functions.append(node.name)
            return
        kinds = tuple([operand.kind for operand in operands])
        if not function.may_take(kinds):
            types = [kind or "any" for kind in kinds]
            self.bad_operand(node, Phrase("type_mismatch.overload", name=node.name, types=types))
        if node.name == "in":
            self.reader(operands[1], operands[0])(operands[1])
            self.check(operands[0])
        else:
            self.check(*operands)

    def bad_operand(self, node: Node, text: Phrase) -> None:
        self.suspects.append((node, Mistake("operand", text)))
        self.has_bad_operand = True

    def choice(self, node: Call) -> None:
        """`||`, `&&` and `?:`."""
        for operand in node.arguments[:1] if node.name == "?" else node.arguments:
            if operand.kind not in (None, "bool"):
                text = Phrase("type_mismatch.bool", operator=node.name, got=operand.kind)
                self.bad_operand(operand, text)
        self.check(*node.arguments)

    def has(self, node: Call) -> None:
        (selection,) = self.arguments(node, 1)
        if type(selection) is Name and len(selection.path) > 1:
            selection = node.arguments[0] = selection.as_selection()
        if type(selection) is not Select:
            raise self.misused(node)
        self.reader(selection.target, selection.field)(selection.target)

    def now(self, node: Call) -> None:
        self.arguments(node, 0)
        self.reads_time = True

    def extreme(self, node: Call) -> None:
        """`math.least` and `math.greatest`, whose arguments are a list if there are several."""
        if len(node.arguments) < 2:
            self.call(node)
        else:
            self.check(*node.arguments)

    def bind(self, node: Call) -> None:
        name, initial, body = self.arguments(node, 3)
        self.check(initial)
        outside = self.declare([name])
        self.check(body)
        del self.scope[outside:]

    def fallback(self, node: Call) -> None:
        assert node.target is not None
        self.check(node.target, *self.arguments(node, 1))

    def loop(self, node: Call) -> None:
        """Also `optMap` and `optFlatMap`, which loop over one value or none."""
        assert node.target is not None
        shapes = LOOPS[node.name].shapes if node.name in LOOPS else {2: 1}
        if (count := shapes.get(len(node.arguments))) is None:
            raise self.misused(node)
        if node.name in LOOPS and (kind := node.target.kind) not in (None, "list", "map"):
            self.bad_operand(node.target, Phrase("type_mismatch.loop", name=node.name, got=kind))
        self.check(node.target)
        outside = self.declare(node.arguments[:count])
        self.check(*node.arguments[count:])
        del self.scope[outside:]

    def declare(self, names: Sequence[Node]) -> int:
        """Brings a macro's variables into scope, and gives the place of the first."""
        first = len(self.scope)
        for node in names:
            if type(node) is not Name or node.rooted or len(node.path) > 1:
                raise CompileError(Phrase("cel.variable"), self.source, node.start)
            if node.path[0] in self.scope[first:]:
                raise CompileError(Phrase("cel.same_variables"), self.source, node.start)
            self.scope += node.path
        return first

    def arguments(self, node: Call, count: int) -> list[Node]:
        if len(node.arguments) != count:
            raise self.misused(node)
        return node.arguments

    def misused(self, node: Call) -> CompileError:
        forms = [_MACRO_USAGE[node.name]] if node.name in _MACRO_USAGE else usage(node.name)
        reason = Phrase("cel.usage", name=node.name, forms=forms)
        return CompileError(reason, self.source, node.offset)


_NODES: Final[dict[type[Node], Callable[[Checker, Any], None]]] = {
    Select: Checker.select,
    Index: Checker.index,
    ListOf: Checker.container,
    MapOf: Checker.container,
}

# By name, and whether it is called on a target.
_MACROS: Final[dict[tuple[str, bool], Callable[[Checker, Call], None]]] = {
    **{(name, False): Checker.choice for name in ("||", "&&", "?")},
    ("has", False): Checker.has,
    ("now", False): Checker.now,
    ("cel.bind", False): Checker.bind,
    **{(name, False): Checker.extreme for name in ("math.least", "math.greatest")},
    **{(name, True): Checker.fallback for name in ("or", "orValue")},
    **{(name, True): Checker.loop for name in ("optMap", "optFlatMap", *LOOPS)},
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
