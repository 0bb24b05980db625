"""What a message calls the value that was read from. Each is worded only if it is shown."""

from collections.abc import Sequence
from typing import Final

from msgspec import Struct

from stageflow.cel import lexer
from stageflow.cel.errors import blank_controls

_LONGEST: Final = 60


class Excerpt(Struct, gc=False):
    """The source from the token at `start` up to the one at `end`."""

    source: str
    start: int
    end: int

    def __str__(self) -> str:
        offsets = lexer.offsets(self.source)
        return _ending(self.source[offsets[self.start] : offsets[self.end]].rstrip())


class Dotted(Struct, gc=False):
    """The first `count` of `parts`."""

    parts: Sequence[object]
    count: int

    def __str__(self) -> str:
        return _ending(".".join(map(str, self.parts[: self.count])))


Where = Excerpt | Dotted


def _ending(text: str) -> str:
    return blank_controls(text if len(text) <= _LONGEST else "..." + text[3 - _LONGEST :])
