"""Reads a streamed chat completion, trusting nothing about its shape or its length.

The client's own iterator ends alike on `[DONE]` and on a dropped connection, and the bill differs.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import Any, Final

from stageflow.llm.errors import LlmUnavailable
from stageflow.llm.refusals import ProviderRefusal
from stageflow.llm.text import StreamedText
from stageflow.llm.tool_calls import Drafts
from stageflow.llm.usage import TokenCounts, fewest_tokens

_DRAIN_SECONDS: Final = 0.05
_MAX_EVENT_BYTES: Final = 8 << 20
_MAX_NAME: Final = 100


class Stream:
    """What has arrived so far. It stops reading once the model has written `room` tokens."""

    def __init__(self, room: int, likely_input: int) -> None:
        self.text = StreamedText()
        self.reasoning = StreamedText()
        self.returns_reasoning = False
        """Whether it came as `reasoning_content`, which its senders want back with tool calls."""
        self.calls = Drafts()
        self.declined = StreamedText()
        """The model's words, if it would not answer."""
        self.characters = 0
        """Of all that the model wrote."""
        self.finish_reason: str | None = None
        self.refusal: ProviderRefusal | None = None
        self.done = False
        """Whether the provider said that nothing more will come."""
        self.cut = False
        self._room = room
        self._likely_input = likely_input
        self._usage: TokenCounts | None = None
        self._usage_is_final = False
        self._unended = bytearray()
        self._document = bytearray()
        """The lines that are no events: a provider may answer in plain JSON."""
        self._event = b""

    @property
    def usage(self) -> TokenCounts | None:
        """The provider's count for the whole call. A running count before a cut is not one."""
        return self._usage if self._usage_is_final or self.done else None

    async def read(self, body: AsyncIterator[bytes]) -> list[str] | None:
        """The next pieces of text, or `None` at the end."""
        if self.done:
            await _drain(body)
        if self._over:
            return None
        try:
            received = await anext(body, None)
            pieces = list(filter(None, self._end() if received is None else self._feed(received)))
        except LlmUnavailable:
            raise
        except Exception as error:  # the transport's, or a line that is not the protocol
            raise LlmUnavailable(f"the model's stream broke ({type(error).__name__})") from None
        return None if received is None and not pieces else pieces

    @property
    def _over(self) -> bool:
        return self.done or self.cut or self.refusal is not None

    def _feed(self, received: bytes) -> Iterator[str]:
        ended, newline, rest = received.rpartition(b"\n")
        if newline:
            lines, self._unended = (self._unended + ended).splitlines(), bytearray()
            yield from (self._take_line(bytes(line)) for line in lines if not self._over)
        self._unended += rest
        if len(self._unended) + len(self._document) > _MAX_EVENT_BYTES:
            raise LlmUnavailable(f"the provider sent an event of over {_MAX_EVENT_BYTES} bytes")

    def _end(self) -> Iterator[str]:
        yield from self._feed(b"\n")
        document, self._document = self._document.strip(), bytearray()
        if document.startswith((b"{", b"[")) and not (self._over or self.characters):
            yield self._take_chunk(_parse(document))
            self.done = self.finish_reason is not None and not self.cut

    def _take_line(self, line: bytes) -> str:
        field, _, data = line.removeprefix(b"\xef\xbb\xbf").partition(b":")
        data = data.strip()
        if field == b"event" or not line:
            self._event = data
        elif field not in (b"data", b"error", b"id", b"retry", b""):
            self._document += line
        elif field == b"error" or (field == b"data" and self._event == b"error"):
            self.refusal = ProviderRefusal.read(_parse(data) if data.startswith(b"{") else None)
        elif field == b"data" and data == b"[DONE]":
            self.done = True
        elif field == b"data" and data:
            return self._take_chunk(_parse(data))
        return ""

    def _take_chunk(self, chunk: Any) -> str:
        if isinstance(chunk, list):
            chunk = chunk[0]
        choice = (chunk.get("choices") or [{}])[0]
        text = self._take_delta(choice.get("delta") or choice.get("message") or {})
        self.finish_reason = _string(choice.get("finish_reason")) or self.finish_reason
        if error := chunk.get("error") or choice.get("error"):
            self.refusal = ProviderRefusal.read(error)
        elif chunk.get("object") == "error":
            self.refusal = ProviderRefusal.read(chunk)
        elif self.finish_reason == "error" and not self.characters:
            self.refusal = ProviderRefusal(500)
        counts = chunk.get("usage") or choice.get("usage") or _nested(chunk, "x_groq", "usage")
        if usage := TokenCounts.read(counts, self._likely_input):
            self._usage = usage
            self._usage_is_final = not choice or self.finish_reason is not None
        return text

    def _take_delta(self, delta: dict[str, Any]) -> str:
        content = delta.get("content")
        thought = delta.get("reasoning_content") or delta.get("reasoning")
        if isinstance(content, list):
            thought = thought or "".join(_part_text(part.get("thinking")) for part in content)
            self._write(self.declined, "".join(_string(part.get("refusal")) for part in content))
            content = _part_text(content)
        self._write(self.reasoning, thought if isinstance(thought, str) else "")
        self._write(self.declined, delta.get("refusal"))
        self.returns_reasoning |= isinstance(delta.get("reasoning_content"), str)
        text = self._write(self.text, content)
        for fragment in delta.get("tool_calls") or ():
            if not self.cut:
                self._take_call(fragment)
        return text

    def _take_call(self, fragment: dict[str, Any]) -> None:
        function = fragment.get("function") or {}
        name, arguments = _string(function.get("name"))[:_MAX_NAME], function.get("arguments")
        if not isinstance(arguments, str | None):  # some servers have parsed them already
            arguments = json.dumps(arguments, ensure_ascii=False, separators=(",", ":"))
        draft = self.calls.find(fragment.get("index"), fragment.get("id"), name, arguments or "")
        draft.keep_signature(fragment.get("extra_content"))
        known = str(draft.name)
        if name != known and len(known) < _MAX_NAME:
            self._write(draft.name, name)
        self._write(draft.arguments, arguments)

    def _write(self, text: StreamedText, piece: Any) -> str:
        if piece is None or piece == "":
            return ""
        characters = text.decode(_string(piece))
        self._room -= fewest_tokens(characters)
        self.characters += len(characters)
        if self._room < 0:
            self.cut = True
            return ""
        text.append(characters)
        return characters


def _parse(data: bytes | bytearray) -> Any:
    return json.loads(data.decode(errors="surrogateescape"))


def _nested(chunk: dict[str, Any], outer: str, inner: str) -> Any:
    return (chunk.get(outer) or {}).get(inner)


def _part_text(parts: Any) -> str:
    if not isinstance(parts, list):
        return _string(parts)
    return "".join(_string(p.get("text")) for p in parts if p.get("type", "text") == "text")


def _string(value: Any) -> str:
    if not isinstance(value, str | None):
        raise LlmUnavailable("the provider sent something other than text")
    return value or ""


async def _drain(body: AsyncIterator[bytes]) -> None:
    # A connection serves the next call only if this response was read to its end.
    with suppress(Exception):
        async with asyncio.timeout(_DRAIN_SECONDS):
            async for _ in body:
                pass
