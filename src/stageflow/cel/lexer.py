"""Source text to tokens."""

import re
from functools import cache
from typing import Any, Final

from stageflow.cel.datatypes import UINT_MAX, UInt
from stageflow.cel.errors import CompileError
from stageflow.phrases import Phrase

Token = tuple[str, Any, int, int]
"""Kind, value, start and end. The kind is `name`, `quoted`, `literal`, `end` or the symbol.

The value of a `name` is a list: the name, and the fields that plainly follow it.
"""

_TOKEN: Final = re.compile(
    r"""
    [ \t\r\n\f]*+
    (?: (?P<symbol>[-+*%?:,()\[\]{}]|&&|\|\||[!<>]=?|==|\.(?!\d)|/(?!/)|in\b)
      | (?P<keyword>(?:true|false|null)\b)
      | (?P<name>(?!(?:[bB][rR]?|[rR])['"])[A-Za-z_]\w*+
          (?:\.(?!(?:true|false|null|in)\b)[A-Za-z_]\w*+(?!\s*+(?:\(|//)))*+)
      | (?P<double>\d*+\.\d+(?:[eE][+-]?\d+)?|\d++[eE][+-]?\d+)
      | (?P<integer>(?:0[xX][\da-fA-F]+|\d+)[uU]?)
      | (?P<string>(?:[bB][rR]?|[rR])?(?:'{3}|"{3}|'|"))
      | (?P<quoted>`[\w./ -]+`)
      | (?P<comment>\A\ufeff|//[^\n]*|\Z)
      | (?P<stray>.)
    )
    """,
    re.VERBOSE | re.ASCII,
)
_ESCAPE: Final = r"(?s)\\([0-3][0-7]{2}|[xX][\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8}|.)"
_LETTER_ESCAPES: Final = dict(zip("abfnrtv\\?\"'`", "\a\b\f\n\r\t\v\\?\"'`", strict=True))
_KEYWORDS: Final = {"true": True, "false": False, "null": None}
_MEANT: Final = {"=": "==", "&": "&&", "|": "||"}


def tokenize(source: str) -> list[Token]:
    tokens: list[Token] = []
    end, length = 0, len(source)
    while end < length:
        match: Any = _TOKEN.match(source, end)
        kind = match.lastgroup
        text, (start, end) = match[kind], match.span(kind)
        if kind == "symbol":
            tokens.append((text, None, start, end))
        elif kind == "name":
            tokens.append((kind, text.split("."), start, end))
        elif kind == "integer":
            tokens.append(("literal", _integer(source, start, text), start, end))
        elif kind == "string":
            value, end = _string(source, start, text)
            tokens.append(("literal", value, start, end))
        elif kind == "keyword":
            tokens.append(("literal", _KEYWORDS[text], start, end))
        elif kind == "double":
            tokens.append(("literal", _double(source, start, text), start, end))
        elif kind == "quoted":
            tokens.append((kind, [text.strip("`")], start, end))
        elif kind == "stray":
            raise _stray(source, start)
    tokens.append(("end", None, end, end))
    return tokens


def _stray(source: str, offset: int) -> CompileError:
    character = source[offset]
    if character in _MEANT:
        reason = Phrase("cel.character_meant", character=character, meant=_MEANT[character])
    elif character.isalpha():
        reason = Phrase("cel.not_ascii", character=character)
    else:
        reason = Phrase("cel.character", character=character)
    return CompileError(reason, source, offset)


def _double(source: str, start: int, text: str) -> float:
    if float(text) == float("inf"):
        raise CompileError(Phrase("cel.large_double"), source, start)
    return float(text)


def _integer(source: str, start: int, text: str) -> int:
    """The parser checks the range of a signed integer, once it knows the sign."""
    if len(text) < 20 and text.isdigit():
        return int(text)
    digits = text.rstrip("uU").lower()
    base = 16 if digits.startswith("0x") else 10
    digits = digits.removeprefix("0x").lstrip("0") or "0"
    if len(digits) > 20 or int(digits, base) > UINT_MAX:
        raise CompileError(Phrase("cel.large_integer"), source, start)
    return UInt(digits, base) if text[-1] in "uU" else int(digits, base)


def _string(source: str, start: int, opening: str) -> tuple[str | bytes, int]:
    prefix, pattern = _style(opening)
    first = start + len(opening)
    body = pattern.match(source, first)
    if body is None:
        raise CompileError(Phrase("cel.open_string"), source, start)
    text = body[1]
    if "b" in prefix:
        # As Latin-1, each byte is one character, which is also what an escape gives.
        text = text.encode(errors="surrogatepass").decode("latin-1")
    if "r" not in prefix and "\\" in text:
        text = _unescape(text, "b" in prefix, source, first)
    return text.encode("latin-1") if "b" in prefix else text, body.end()


@cache
def _style(opening: str) -> tuple[str, re.Pattern[str]]:
    """The prefix of a string that opens so, and the pattern of the rest."""
    quote = opening.lstrip("bBrR")
    prefix = opening.removesuffix(quote).lower()
    barred = ("" if "r" in prefix else r"\\") + ("" if len(quote) == 3 else r"\r\n")
    character = f"[^{barred}]" if barred else "."
    escape = "" if "r" in prefix else r"|\\."
    return prefix, re.compile(f"((?:{character}{escape})*?){quote}", re.DOTALL)


def _unescape(text: str, in_bytes: bool, source: str, first: int) -> str:
    def replace(match: re.Match[str]) -> str:
        character = _escaped(match[1], in_bytes)
        if character is not None:
            return character
        before = text[: match.start()]
        if in_bytes:
            before = before.encode("latin-1").decode(errors="surrogatepass")
        reason = Phrase("cel.escape", escape=match[1])
        raise CompileError(reason, source, first + len(before))

    return re.sub(_ESCAPE, replace, text, flags=re.ASCII)


def _escaped(escape: str, in_bytes: bool) -> str | None:
    if len(escape) == 1:
        return _LETTER_ESCAPES.get(escape)
    code = int(escape, 8) if escape[0].isdigit() else int(escape[1:], 16)
    if (in_bytes and escape[0] in "uU") or 0xD800 <= code <= 0xDFFF or code > 0x10FFFF:
        return None
    return chr(code)
