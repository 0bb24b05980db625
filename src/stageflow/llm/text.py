"""Text that arrives in pieces."""

import re
from codecs import getincrementaldecoder
from typing import Final

# All surrogates but those that `surrogateescape` uses for raw bytes.
_HALF_CHARACTER: Final = re.compile("[\ud800-\udc7f\udd00-\udfff]")


class Text:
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

    def __str__(self) -> str:
        return "".join(self._pieces)
