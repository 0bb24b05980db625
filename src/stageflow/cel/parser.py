"""Tokens to a tree, by precedence climbing.

A level of the expression takes at most two Python frames, so that the deepest one fits the stack.
"""

from collections.abc import Iterable, Iterator
from typing import Final

from stageflow.cel.datatypes import INT_MAX, INT_MIN, KINDS
from stageflow.cel.errors import CompileError, excerpt
from stageflow.cel.lexer import Token, tokenize
from stageflow.cel.syntax import Call, Entry, Index, ListOf, Literal, MapOf, Name, Node, Select
from stageflow.phrases import Phrase

MAX_LENGTH: Final = 100_000
MAX_LEVELS: Final = 250

_CONDITIONAL: Final = 1
_UNARY: Final = 7
_POWER: Final = {
    "?": _CONDITIONAL,
    "||": 2,
    "&&": 3,
    **dict.fromkeys(["==", "!=", "<", "<=", ">", ">=", "in"], 4),
    **dict.fromkeys("+-", 5),
    **dict.fromkeys("*/%", 6),
    **dict.fromkeys(".[", 8),
}
_RESERVED: Final = frozenset(
    {"as", "break", "const", "continue", "else", "for", "function", "if", "import"}
    | {"let", "loop", "namespace", "package", "return", "var", "void", "while"}
)
_MEANT: Final = {"and": "&&", "or": "||"}
_A_FIELD: Final = Phrase("cel.field")


def parse(source: str) -> tuple[Node, int]:
    """The tree, and the number of tokens."""
    if len(source) > MAX_LENGTH:
        reason = Phrase("cel.long", limit=MAX_LENGTH)
        raise CompileError(reason, source, MAX_LENGTH)
    parser = _Parser(source)
    tree = parser.expression(0, 0)
    if parser.kind != "end":
        raise parser.unexpected(Phrase("cel.operator"))
    return tree, parser.count


class _Parser:
    __slots__ = ("count", "end", "kind", "parentheses", "source", "token", "tokens")

    def __init__(self, source: str) -> None:
        self.source = source
        self.tokens = tokenize(source)[::-1]
        self.count = len(self.tokens) - 1
        """Of its tokens, where each field of a name is two."""
        self.token = self.tokens.pop()
        self.kind = self.token[0]
        self.end = 0
        """Where the last token taken ends."""
        self.parentheses = 0

    def expression(self, power: int, level: int) -> Node:
        """An operand, and every operator after it that binds more tightly than `power`."""
        if level > MAX_LEVELS or self.parentheses > MAX_LEVELS:
            raise self.too_deep()
        start = self.token[2]
        if self.kind == "(":
            self.take()
            self.parentheses += 1
            left = self.expression(0, level)
            self.parentheses -= 1
            self.expect(")")
        else:
            left = _OPERANDS.get(self.kind, _Parser.no_operand)(self, level + 1)
        while (tightness := _POWER.get(self.kind, 0)) > power:
            if self.kind in _SUFFIXES:
                left = _SUFFIXES[self.kind](self, left, start, level + 1)
            else:
                operator = self.take()
                right = self.expression(tightness, level + 1)
                left = self.operation(operator, start, [left, right])
        return left

    def no_operand(self, level: int) -> Node:
        raise self.unexpected(Phrase("cel.value"))

    def literal(self, level: int, minus: Token | None = None) -> Node:
        _, value, start, end = self.take()
        if minus:
            value, start = -value, minus[2]
        if type(value) is int and not INT_MIN <= value <= INT_MAX:
            raise CompileError(Phrase("cel.large_integer"), self.source, start)
        return Literal(start, end, 0, KINDS[type(value)], value)

    def unary(self, level: int) -> Node:
        operator = self.take()
        if operator[0] == "-" and type(self.token[1]) in (int, float):
            return self.literal(level, operator)
        return self.operation(operator, operator[2], [self.expression(_UNARY, level)])

    def rooted_name(self, level: int) -> Node:
        dot = self.take()
        if self.kind != "name":
            raise self.unexpected(Phrase("cel.name"))
        return self.name(level, dot)

    def name(self, level: int, dot: Token | None = None) -> Node:
        _, path, offset, end = self.take()
        start, name = dot[2] if dot else offset, path[0]
        if name in _RESERVED:
            raise CompileError(Phrase("cel.reserved", word=name), self.source, offset)
        if self.kind != "(":
            if (depth := len(path) - 1) > MAX_LEVELS:
                raise self.too_deep()
            self.count += 2 * depth
            return Name(start, end, depth, None, path, dot is not None)
        self.take()
        arguments = []
        for _ in self.separated(")"):
            arguments.append(self.expression(0, level))
        return Call(start, self.end, self.above(arguments), None, name, None, arguments, offset)

    def container(self, level: int) -> Node:
        opening, _, start, _ = self.take()
        entries, children = [], []
        for _ in self.separated("]" if opening == "[" else "}"):
            optional, key = self.accept("?"), None
            if opening == "{":
                children.append(key := self.expression(0, level))
                self.expect(":")
            children.append(self.expression(0, level))
            entries.append(Entry(key, children[-1], optional))
        if opening == "[":
            return ListOf(start, self.end, self.above(children), "list", entries)
        return MapOf(start, self.end, self.above(children), "map", entries)

    def member(self, target: Node, start: int, level: int) -> Node:
        self.take()
        optional = self.accept("?")
        quoted = self.kind == "quoted"
        _, path, offset, _ = self.take() if quoted else self.expect("name", _A_FIELD)
        if optional or quoted or not self.accept("("):
            return self.selection(target, start, path, optional)
        arguments = []
        for _ in self.separated(")"):
            arguments.append(self.expression(0, level))
        depth = self.above([target, *arguments])
        return Call(start, self.end, depth, None, path[0], target, arguments, offset)

    def selection(self, target: Node, start: int, fields: list[str], optional: bool) -> Node:
        """`optional` is of the first field."""
        end = self.end - len(".".join(fields)) - 1
        self.count += 2 * len(fields) - 2
        for field in fields:
            depth, end = self.above([target]), end + len(field) + 1
            if type(target) is Name and not optional:
                target = Name(start, end, depth, None, [*target.path, field], target.rooted)
            else:
                target = Select(start, end, depth, None, target, field, optional)
            optional = False
        return target

    def index(self, target: Node, start: int, level: int) -> Node:
        self.take()
        optional = self.accept("?")
        key = self.expression(0, level)
        self.expect("]")
        return Index(start, self.end, self.above([target, key]), None, target, key, optional)

    def conditional(self, condition: Node, start: int, level: int) -> Node:
        operator = self.take()
        then = self.expression(_CONDITIONAL, level)
        self.expect(":")
        return self.operation(operator, start, [condition, then, self.expression(0, level)])

    def operation(self, operator: Token, start: int, operands: list[Node]) -> Node:
        symbol, _, offset, _ = operator
        return Call(start, self.end, self.above(operands), None, symbol, None, operands, offset)

    def separated(self, closing: str) -> Iterator[None]:
        """Yields once for each item between commas. Brackets, but not calls, may end with one."""
        if self.accept(closing):
            return
        yield
        while not self.accept(closing):
            if not self.accept(","):
                raise self.unexpected(Phrase("cel.comma_or", symbol=closing))
            if closing == ")" or self.kind != closing:
                yield

    def above(self, children: Iterable[Node]) -> int:
        """The depth of their parent. `a + a + a` grows deep with no recursion in the parser."""
        depth = 0
        for child in children:
            if child.depth > depth:
                depth = child.depth
        if depth >= MAX_LEVELS:
            raise self.too_deep()
        return depth + 1

    def take(self) -> Token:
        taken = self.token
        self.end = taken[3]
        self.token = self.tokens.pop()
        self.kind = self.token[0]
        return taken

    def accept(self, kind: str) -> bool:
        if self.kind != kind:
            return False
        self.take()
        return True

    def expect(self, kind: str, wanted: Phrase | None = None) -> Token:
        if self.kind != kind:
            raise self.unexpected(wanted or Phrase("cel.symbol", symbol=kind))
        return self.take()

    def unexpected(self, wanted: Phrase) -> CompileError:
        kind, _, start, end = self.token
        found = excerpt(self.source[start:end])
        if kind == "end":
            reason = Phrase("cel.ended", expected=wanted)
        elif found in _MEANT:
            reason = Phrase("cel.expected_meant", expected=wanted, found=found, meant=_MEANT[found])
        else:
            reason = Phrase("cel.expected", expected=wanted, found=found)
        return CompileError(reason, self.source, start)

    def too_deep(self) -> CompileError:
        reason = Phrase("cel.deep", limit=MAX_LEVELS)
        return CompileError(reason, self.source, self.token[2])


_OPERANDS: Final = {
    "literal": _Parser.literal,
    "name": _Parser.name,
    ".": _Parser.rooted_name,
    "-": _Parser.unary,
    "!": _Parser.unary,
    "[": _Parser.container,
    "{": _Parser.container,
}
_SUFFIXES: Final = {".": _Parser.member, "[": _Parser.index, "?": _Parser.conditional}
