"""Source text to tokens, and a literal's token to its value.

A token is its own text, so one call of the regular expression finds them all. A place in an
expression is the number of a token, and only a message needs to know where that one stands.
"""

import re
from typing import Any, Final

from stageflow.cel.datatypes import UINT_MAX, UInt
from stageflow.cel.errors import CompileError
from stageflow.phrases import Phrase

END: Final = ""
QUOTES: Final = ("'", '"')

_SPACE: Final = r"[ \t\r\n\f]*+(?://[^\n]*+[ \t\r\n\f]*+)*+"
_OPENING: Final = r"""(?:[bB][rR]?|[rR])?['"]"""
_STRINGS: Final = "|".join(
    rf"""[bB]?[rR](?:{q}{q}{q}.*?{q}{q}{q}|{q}(?!{q}{q})[^{q}\r\n]*+{q})
    | [bB]?(?:{q}{q}{q}(?:[^\\]|\\.)*?{q}{q}{q}|{q}(?!{q}{q})(?:[^{q}\\\r\n]++|\\.)*+{q})"""
    for q in QUOTES
)
# A name comes with the fields that plainly follow it. What is no token takes all that is left.
_TOKEN: Final = re.compile(
    rf"""
    (   [-+*%?:,()\[\]{{}}/] | && | \|\| | [!<>]=? | == | \.(?!\d)
      | (?:true|false|null|in)\b
      | (?!{_OPENING})[A-Za-z_]\w*+
          (?:\.(?!(?:true|false|null|in)\b)[A-Za-z_]\w*+(?!\s*+(?:\(|//)))*+
      | \d*+\.\d+(?:[eE][+-]?\d+)? | \d++[eE][+-]?\d+
      | (?:0[xX][\da-fA-F]+|\d+)[uU]?
      | {_STRINGS}
      | `[\w./ -]+`
    ) {_SPACE} | .+
    """,
    re.VERBOSE | re.ASCII | re.DOTALL,
)
_skip_to_first: Final[Any] = re.compile(f"\ufeff?{_SPACE}").match
_ESCAPE: Final = r"(?s)\\([0-3][0-7]{2}|[xX][\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8}|.)"
_LETTER_ESCAPES: Final = dict(zip("abfnrtv\\?\"'`", "\a\b\f\n\r\t\v\\?\"'`", strict=True))
_MEANT: Final = {"=": "==", "&": "&&", "|": "||"}


class BadLiteral(Exception):
    """The arguments are the reason, and how far into the token its cause is."""


def tokenize(source: str) -> list[str]:
    """Its tokens, and then `END`."""
    tokens: list[str] = _TOKEN.findall(source, _skip_to_first(source).end())
    if tokens and not tokens[-1]:
        raise _stray(source, offsets(source)[-2])
    tokens.append(END)
    return tokens


def offsets(source: str) -> list[int]:
    """Where each of its tokens starts."""
    matches = _TOKEN.finditer(source, _skip_to_first(source).end())
    return [*(match.start() for match in matches), len(source)]


def error_at(reason: Phrase, source: str, place: int, within: int = 0) -> CompileError:
    return CompileError(reason, source, offsets(source)[place] + within)


def _stray(source: str, offset: int) -> CompileError:
    character = source[offset]
    if re.match(_OPENING, source[offset:]):
        reason = Phrase("cel.open_string")
    elif character in _MEANT:
        reason = Phrase("cel.character_meant", character=character, meant=_MEANT[character])
    elif character.isalpha():
        reason = Phrase("cel.not_ascii", character=character)
    else:
        reason = Phrase("cel.character", character=character)
    return CompileError(reason, source, offset)


def number(token: str) -> float:
    """The parser checks the range of a signed integer, once it knows the sign."""
    if len(token) < 20 and token.isdigit():
        return int(token)
    digits = token.rstrip("uU").lower()
    base = 16 if digits.startswith("0x") else 10
    if base == 10 and not digits.isdigit():
        if float(token) == float("inf"):
            raise BadLiteral(Phrase("cel.large_double"), 0)
        return float(token)
    digits = digits.removeprefix("0x").lstrip("0") or "0"
    if len(digits) > 20 or int(digits, base) > UINT_MAX:
        raise BadLiteral(Phrase("cel.large_integer"), 0)
    return UInt(digits, base) if token[-1] in "uU" else int(digits, base)


def string(token: str) -> str | bytes:
    opening = token.index(token[-1])
    prefix, quotes = token[:opening].lower(), 3 if token.startswith(3 * token[-1], opening) else 1
    text = token[opening + quotes : -quotes]
    if "b" in prefix:
        # As Latin-1, each byte is one character, which is also what an escape gives.
        text = text.encode(errors="surrogatepass").decode("latin-1")
    if "\\" in text and "r" not in prefix:
        text = _unescape(text, "b" in prefix, opening + quotes)
    return text.encode("latin-1") if "b" in prefix else text


def _unescape(text: str, in_bytes: bool, first: int) -> str:
    def replace(match: re.Match[str]) -> str:
        character = _escaped(match[1], in_bytes)
        if character is not None:
            return character
        before = text[: match.start()]
        if in_bytes:
            before = before.encode("latin-1").decode(errors="surrogatepass")
        raise BadLiteral(Phrase("cel.escape", escape=match[1]), first + len(before))

    return re.sub(_ESCAPE, replace, text, flags=re.ASCII)


def _escaped(escape: str, in_bytes: bool) -> str | None:
    if len(escape) == 1:
        return _LETTER_ESCAPES.get(escape)
    code = int(escape, 8) if escape[0].isdigit() else int(escape[1:], 16)
    if (in_bytes and escape[0] in "uU") or 0xD800 <= code <= 0xDFFF or code > 0x10FFFF:
        return None
    return chr(code)
