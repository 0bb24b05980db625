"""Reads a streamed chat completion.

The client's own iterator ends alike on `[DONE]` and on a dropped connection, and the bill differs.
"""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, Final

from stageflow.llm.errors import LlmUnavailable

_DRAIN_SECONDS: Final = 0.05


class Stream:
    """What has arrived so far."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.characters = 0
        """Of the reply, and of any reasoning or refusal."""
        self.finish_reason: str | None = None
        self.done = False
        """Whether the provider said that nothing more will come."""
        self._usage: int | None = None
        self._usage_is_final = False
        self._unended = b""

    @property
    def tokens(self) -> int | None:
        """The provider's count for the whole call. A running count before a cut is not one."""
        return self._usage if self._usage_is_final or self.done else None

    async def read(self, body: AsyncIterator[bytes]) -> list[str] | None:
        """The next pieces of text, or `None` at the end."""
        try:
            if self.done:
                await _drain(body)
                return None
            received = await anext(body, None)
            if received is None and not self._unended:
                return None
            *lines, self._unended = (self._unended + (received or b"\n")).split(b"\n")
            return list(filter(None, map(self._take_line, lines)))
        except LlmUnavailable:
            raise
        except Exception as error:  # the transport's, or a line that is not the protocol
            raise LlmUnavailable(f"the model's stream broke ({type(error).__name__})") from None

    def _take_line(self, line: bytes) -> str | None:
        field, _, data = line.partition(b":")
        if field != b"data" or self.done or not data.strip():
            return None
        self.done = data.strip() == b"[DONE]"
        return None if self.done else self._take_chunk(json.loads(data))

    def _take_chunk(self, chunk: dict[str, Any]) -> str | None:
        if chunk.get("error"):
            raise LlmUnavailable("the provider failed in the middle of its answer")
        choice = (chunk.get("choices") or [{}])[0]
        self.finish_reason = choice.get("finish_reason") or self.finish_reason
        if usage := _total(chunk.get("usage") or {}):
            self._usage = usage
            self._usage_is_final = not choice or self.finish_reason is not None
        delta = choice.get("delta") or {}
        text = delta.get("content") or ""
        if not isinstance(text, str):
            raise LlmUnavailable("the provider sent something other than text")
        self.pieces.append(text)
        unseen = delta.get("reasoning_content") or delta.get("reasoning") or delta.get("refusal")
        self.characters += len(text) + len(unseen or "")
        return text


def _total(usage: dict[str, Any]) -> int:
    """0 where there is no figure to trust: some gateways send zeros for "unknown"."""
    counts = [usage.get(f"{part}_tokens") for part in ("total", "prompt", "completion")]
    total, prompt, completion = (n if type(n) is int and n > 0 else 0 for n in counts)
    return max(total, prompt + completion)


async def _drain(body: AsyncIterator[bytes]) -> None:
    # A connection serves the next call only if this response was read to its end.
    with suppress(Exception):
        async with asyncio.timeout(_DRAIN_SECONDS):
            async for _ in body:
                pass
