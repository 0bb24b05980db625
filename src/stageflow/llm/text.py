"""A model's text: joining its pieces, and reading it as JSON."""

import json
import re
from codecs import getincrementaldecoder
from typing import Any, Final

from stageflow.values import MAX_DEPTH, freeze

# All surrogates but those that `surrogateescape` uses for raw bytes.
_HALF_CHARACTER: Final = re.compile("[\ud800-\udc7f\udd00-\udfff]")
_DEEPEST: Final = MAX_DEPTH - 10
"""It leaves room for the outputs, the calls and the questions that hold the value."""


class StreamedText:
    """Joins a character that was split between pieces, as UTF-16 escapes or as UTF-8 bytes."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._first_half = ""
        self._decoder = getincrementaldecoder("utf-8")("replace")

    def decode(self, piece: str) -> str:
        """The characters that `piece` completes."""
        piece, self._first_half = self._first_half + piece, ""
        if "\ud800" <= piece[-1:] <= "\udbff":
            piece, self._first_half = piece[:-1], piece[-1]
        if not piece.isascii():
            paired = piece.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
            piece = _HALF_CHARACTER.sub("\ufffd", paired)
        return self._decoder.decode(piece.encode(errors="surrogateescape"))

    def append(self, characters: str) -> None:
        if characters:
            self._pieces.append(characters)

    @property
    def last(self) -> str:
        """The latest piece."""
        return self._pieces[-1] if self._pieces else ""

    def __str__(self) -> str:
        return "".join(self._pieces)


def parse_json(text: str) -> Any:
    """A value that a frame can hold, or `ValueError`."""
    try:
        value = json.loads(text)
        if getattr(freeze(value), "depth", 0) > _DEEPEST:
            raise ValueError("nested too deeply")
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except RecursionError:
        raise ValueError("nested too deeply") from None
    return value
