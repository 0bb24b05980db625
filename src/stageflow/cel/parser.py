"""Tokens to a tree, by precedence climbing.

A level of the expression takes at most two Python frames, so that the deepest one fits the stack.
"""

from collections.abc import Callable, Iterable
from string import ascii_letters, digits
from typing import Final

from stageflow.cel import lexer
from stageflow.cel.datatypes import INT_MAX, INT_MIN, KINDS
from stageflow.cel.errors import CompileError, excerpt
from stageflow.cel.lexer import END, QUOTES, BadLiteral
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
_KEYWORDS: Final = {"true": True, "false": False, "null": None}
_RESERVED: Final = frozenset(
    {"as", "break", "const", "continue", "else", "for", "function", "if", "import"}
    | {"let", "loop", "namespace", "package", "return", "var", "void", "while"}
)
_MEANT: Final = {"and": "&&", "or": "||"}
_A_NAME: Final = Phrase("cel.name")
_A_FIELD: Final = Phrase("cel.field")


def parse(source: str) -> tuple[Node, int]:
    """The tree, and the number of tokens, where each field of a name is two."""
    if len(source) > MAX_LENGTH:
        raise CompileError(Phrase("cel.long", limit=MAX_LENGTH), source, MAX_LENGTH)
    parser = _Parser(source)
    try:
        tree = parser.expression(0, 0)
    except BadLiteral as error:
        raise lexer.error_at(error.args[0], source, parser.place, error.args[1]) from None
    if parser.tokens[parser.place] != END:
        raise parser.unexpected(Phrase("cel.operator"))
    return tree, parser.place + 2 * parser.fields


class _Parser:
    """Each method for an operand or a suffix begins at its first token, and goes past its last."""

    __slots__ = ("fields", "parentheses", "place", "source", "tokens")

    def __init__(self, source: str) -> None:
        self.source = source
        self.tokens = lexer.tokenize(source)
        self.place = 0
        """Of the next token."""
        self.fields = 0
        """Those so far that came in one token with a name."""
        self.parentheses = 0

    def expression(self, power: int, level: int) -> Node:
        """An operand, and every operator after it that binds more tightly than `power`."""
        if level > MAX_LEVELS or self.parentheses > MAX_LEVELS:
            raise self.too_deep()
        tokens, start = self.tokens, self.place
        if (token := tokens[start]) == "(":
            self.place += 1
            self.parentheses += 1
            left = self.expression(0, level)
            self.parentheses -= 1
            self.expect(")")
        else:
            left = (_BY_TOKEN.get(token) or _BY_OPENING[token[0]])(self, token, level + 1)
        while (tightness := _POWER.get(token := tokens[self.place], 0)) > power:
            place = self.place
            self.place += 1
            if token in _SUFFIXES:
                left = _SUFFIXES[token](self, left, start, place, level + 1)
            else:
                operands = [left, self.expression(tightness, level + 1)]
                left = Call(start, self.above(operands), None, token, None, operands, place)
        return left

    def no_operand(self, token: str, level: int) -> Node:
        raise self.unexpected(Phrase("cel.value"))

    def keyword(self, token: str, level: int) -> Node:
        self.place += 1
        return Literal(self.place - 1, 0, KINDS[type(_KEYWORDS[token])], _KEYWORDS[token])

    def string(self, token: str, level: int) -> Node:
        value = lexer.string(token)
        self.place += 1
        return Literal(self.place - 1, 0, KINDS[type(value)], value)

    def number(self, token: str, level: int, is_negative: bool = False) -> Node:
        value, start = lexer.number(token), self.place - is_negative
        if is_negative:
            value = -value
        if type(value) is int and not INT_MIN <= value <= INT_MAX:
            raise lexer.error_at(Phrase("cel.large_integer"), self.source, start)
        self.place += 1
        return Literal(start, 0, KINDS[type(value)], value)

    def unary(self, token: str, level: int) -> Node:
        start = self.place
        self.place += 1
        following = self.tokens[self.place]
        if token == "-" and following.lstrip(".")[:1].isdigit() and following[-1] not in "uU":
            return self.number(following, level, is_negative=True)
        operands = [self.expression(_UNARY, level)]
        return Call(start, self.above(operands), None, token, None, operands, start)

    def name(self, token: str, level: int) -> Node:
        start = self.place
        if rooted := token == ".":
            self.place += 1
            token = self.a_name(_A_NAME)
        elif token[-1] in QUOTES:  # r'...' or b'...'
            return self.string(token, level)
        place, path = self.place, token.split(".")
        if path[0] in _RESERVED:
            raise lexer.error_at(Phrase("cel.reserved", word=path[0]), self.source, place)
        self.place += 1
        if self.tokens[place + 1] != "(":
            if (depth := len(path) - 1) > MAX_LEVELS:
                raise self.too_deep()
            self.fields += depth
            return Name(start, depth, None, path, rooted)
        self.place += 1
        arguments: list[Node] = []
        while self.has_item(")", arguments):
            arguments.append(self.expression(0, level))
        return Call(start, self.above(arguments), None, token, None, arguments, place)

    def container(self, token: str, level: int) -> Node:
        start, entries, children = self.place, list[Entry](), []
        self.place += 1
        while self.has_item("]" if token == "[" else "}", entries):
            optional, key = self.accept("?"), None
            if token == "{":
                children.append(key := self.expression(0, level))
                self.expect(":")
            children.append(self.expression(0, level))
            entries.append(Entry(key, children[-1], optional))
        if token == "[":
            return ListOf(start, self.above(children), "list", entries)
        return MapOf(start, self.above(children), "map", entries)

    def member(self, target: Node, start: int, dot: int, level: int) -> Node:
        optional = self.accept("?")
        token = self.tokens[self.place]
        quoted = token.startswith("`")
        fields = [token.strip("`")] if quoted else self.a_name(_A_FIELD).split(".")
        self.place += 1
        if optional or quoted or not self.accept("("):
            self.fields += len(fields) - 1
            if (depth := target.depth + len(fields)) > MAX_LEVELS:
                raise self.too_deep()
            if type(target) is Name and not optional:
                return Name(start, depth, None, target.path + fields, target.rooted)
            return Select(start, depth, None, target, fields, optional, dot)
        arguments: list[Node] = []
        while self.has_item(")", arguments):
            arguments.append(self.expression(0, level))
        return Call(
            start, self.above([target, *arguments]), None, token, target, arguments, dot + 1
        )

    def index(self, target: Node, start: int, bracket: int, level: int) -> Node:
        optional = self.accept("?")
        key = self.expression(0, level)
        self.expect("]")
        return Index(start, self.above([target, key]), None, target, key, optional, bracket)

    def conditional(self, condition: Node, start: int, place: int, level: int) -> Node:
        then = self.expression(_CONDITIONAL, level)
        self.expect(":")
        operands = [condition, then, self.expression(0, level)]
        return Call(start, self.above(operands), None, "?", None, operands, place)

    def has_item(self, closing: str, earlier: list[Node] | list[Entry]) -> bool:
        """Goes past the comma before it, or else the `closing`. No call may end with a comma."""
        if earlier and self.tokens[self.place] != closing:
            if not self.accept(","):
                raise self.unexpected(Phrase("cel.comma_or", symbol=closing))
            if closing == ")":
                return True
        return not self.accept(closing)

    def above(self, children: Iterable[Node]) -> int:
        """The depth of their parent. `a + a + a` grows deep with no recursion in the parser."""
        depth = 0
        for child in children:
            if child.depth > depth:
                depth = child.depth
        if depth >= MAX_LEVELS:
            raise self.too_deep()
        return depth + 1

    def a_name(self, wanted: Phrase) -> str:
        """The next token, which must be one."""
        token = self.tokens[self.place]
        if token in _BY_TOKEN or token[-1] in QUOTES or not token[0].isidentifier():
            raise self.unexpected(wanted)
        return token

    def accept(self, symbol: str) -> bool:
        if self.tokens[self.place] != symbol:
            return False
        self.place += 1
        return True

    def expect(self, symbol: str) -> None:
        if not self.accept(symbol):
            raise self.unexpected(Phrase("cel.symbol", symbol=symbol))

    def unexpected(self, wanted: Phrase) -> CompileError:
        found = excerpt(self.tokens[self.place])
        if found == END:
            reason = Phrase("cel.ended", expected=wanted)
        elif found in _MEANT:
            reason = Phrase("cel.expected_meant", expected=wanted, found=found, meant=_MEANT[found])
        else:
            reason = Phrase("cel.expected", expected=wanted, found=found)
        return lexer.error_at(reason, self.source, self.place)

    def too_deep(self) -> CompileError:
        return lexer.error_at(Phrase("cel.deep", limit=MAX_LEVELS), self.source, self.place)


_Operand = Callable[[_Parser, str, int], Node]
_BY_TOKEN: Final[dict[str, _Operand]] = {
    **dict.fromkeys([*_POWER, *")]},:", END], _Parser.no_operand),
    **dict.fromkeys(_KEYWORDS, _Parser.keyword),
    **dict.fromkeys("-!", _Parser.unary),
    **dict.fromkeys("[{", _Parser.container),
    ".": _Parser.name,
}
_BY_OPENING: Final[dict[str, _Operand]] = {
    **dict.fromkeys(f"{ascii_letters}_", _Parser.name),
    **dict.fromkeys(f"{digits}.", _Parser.number),
    **dict.fromkeys(QUOTES, _Parser.string),
    "`": _Parser.no_operand,
}
_SUFFIXES: Final = {".": _Parser.member, "[": _Parser.index, "?": _Parser.conditional}
