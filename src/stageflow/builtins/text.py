"""Text as a result: printed piece by piece, sized as it grows, and open to interruption."""

import re
from collections.abc import Callable
from math import inf
from typing import Any, Final

from stageflow.builtins.base import BuiltinStage
from stageflow.builtins.containers import MAX_LENGTH
from stageflow.values import SCALARS, json_size

_WORK_PER_FLUSH: Final = 16_384
_WORK_PER_PIECE: Final = 32  # so that empty pieces count too


class TextBuilder:
    """One string under construction. Values print as Python prints them."""

    def __init__(self, stage: BuiltinStage) -> None:
        self._stage = stage
        self._attempt = stage._attempt
        self._chunks: list[str] = []
        self._pieces: list[str] = []
        self._work = 0
        self._size = 0

    def add(self, piece: str) -> None:
        self._pieces.append(piece)
        self._work += len(piece) + _WORK_PER_PIECE

    async def write(self, value: Any, show: Callable[[Any], str] = str) -> None:
        """Add `show(value)`, where `show` is `str`, `repr` or `ascii`."""
        if isinstance(value, (list, dict)):
            show = repr if show is str else show
            is_dict = isinstance(value, dict)
            self.add("{" if is_dict else "[")
            for index, member in enumerate(value):
                if index:
                    self.add(", ")
                if is_dict:
                    self.add(f"{self._scalar(member, show)}: ")
                await self.write(value[member] if is_dict else member, show)
            self.add("}" if is_dict else "]")
        else:
            self.add(self._scalar(value, show))
        if self._work > _WORK_PER_FLUSH:
            await self._flush()

    def require_room(self, size: int) -> None:
        """Refuse to go on if `size` more bytes would not fit."""
        if self._attempt.size_limit != inf:
            self._attempt.require_size(self._size + size + len('""'))
        elif self._size + size > MAX_LENGTH:
            raise self._stage.refusal(f"the result would pass {MAX_LENGTH:,} characters")

    async def finish(self) -> str:
        await self._flush()
        return "".join(self._chunks)

    async def _flush(self) -> None:
        chunk = "".join(self._pieces)
        limit = self._attempt.size_limit
        size = len(chunk) if limit == inf else json_size(chunk, limit) - len('""')
        self.require_room(size)
        self._size += size
        # A long piece exists anyway. Each stage that yields would hold an uncounted copy of it.
        is_long = max(map(len, self._pieces), default=0) > _WORK_PER_FLUSH
        self._chunks += self._pieces if is_long else [chunk]
        del chunk
        self._pieces.clear()
        self._work = 0
        await self._attempt.yield_if_due()

    def _scalar(self, value: Any, show: Callable[[Any], str]) -> str:
        if type(value) not in SCALARS:
            return _host_text(value)
        try:
            return show(value)
        except ValueError:
            raise self._stage.refusal("a number has too many digits to print") from None


def _host_text(value: Any) -> str:
    # A repr shows an object's attributes, which no graph may read; a `__str__` is meant for people.
    cls: Any = type(value)
    if isinstance(value, (int, float)) or cls.__str__ is not object.__str__:
        return str(value)
    return f"<{cls.__name__}>"


def unwrapped(text: str) -> str:
    """Without a byte order mark, or the Markdown fence that a model adds. No line moves."""
    text = text.lstrip("\ufeff")
    fence = re.match(r"(\s*+)```[\w-]*+[ \t]*+(?=[\r\n])", text)
    if fence and (closed := text.rstrip()).endswith("```"):
        return fence[1] + closed[fence.end() : -3]
    return text


async def printed(stage: BuiltinStage, value: Any, show: Callable[[Any], str] = str) -> str:
    text = TextBuilder(stage)
    await text.write(value, show)
    return await text.finish()
