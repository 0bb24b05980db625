"""The messages and tools that a request may hold: the protocol's shapes, and text alone.

Anything else, such as the address of an image, would cost what no reservation covers.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Final, Literal

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from stageflow.document.agent import MAX_TOOLS, TOOL_NAME
from stageflow.exceptions import StageContractError
from stageflow.values import freeze, json_size, to_json

MAX_BYTES: Final = 250_000
"""Of a schema, and of all the tools together."""

encode: Final = msgspec.json.Encoder(enc_hook=str.__str__).encode
"""Compact JSON in UTF-8. A subclass of `str` is its text."""

_Name = Annotated[str, Meta(pattern=TOOL_NAME)]


class _Closed(Struct, forbid_unknown_fields=True):
    pass


class _Signature(_Closed):
    thought_signature: str


class _Invocation(_Closed):
    name: _Name
    arguments: str


class _ToolCall(_Closed):
    id: str
    type: Literal["function"]
    function: _Invocation
    extra_content: dict[Literal["google", "vertex"], _Signature] | UnsetType = UNSET


class _Message(_Closed, tag_field="role"):
    pass


class _System(_Message, tag="system"):
    content: str


class _User(_Message, tag="user"):
    content: str


class _Assistant(_Message, tag="assistant"):
    content: str | None = None
    tool_calls: Annotated[list[_ToolCall], Meta(min_length=1)] | UnsetType = UNSET
    reasoning_content: str | UnsetType = UNSET


class _Result(_Message, tag="tool"):
    tool_call_id: str
    content: str


class _Function(_Closed):
    name: _Name
    description: str | UnsetType = UNSET
    parameters: dict[str, Any] | UnsetType = UNSET
    strict: bool | UnsetType = UNSET


class _Tool(_Closed):
    type: Literal["function"]
    function: _Function


_Messages: Final = list[_System | _User | _Assistant | _Result]
_Tools: Final = Annotated[list[_Tool], Meta(max_length=MAX_TOOLS)]


class Conversation:
    """Checked messages. An agent sends all of them on every turn, so they stay as they are read."""

    def __init__(self, given: Any) -> None:
        with _checking("messages"):
            self._messages = [] if given is None else msgspec.convert(given, _Messages)
            self.text = encode(self._messages).decode() if self._messages else ""
            """As JSON, or empty if there are none."""

    def call_ids(self) -> list[str]:
        replies = [said for said in self._messages if type(said) is _Assistant]
        return [call.id for reply in replies for call in reply.tool_calls or ()]

    def between(self, system: str | None, prompt: str | None) -> list[object]:
        """The messages of a request, to `encode`."""
        said = self._messages
        if said and isinstance(said[0], _System):  # many templates take only one
            system, said = paragraphs(system, said[0].content), said[1:]
        first = [_System(system)] if system else []
        last = [] if prompt is None else [_User(prompt)]
        return [*first, *said, *last]


def paragraphs(*texts: str | None) -> str:
    return "\n\n".join(filter(None, texts))


def small_json(name: str, given: Any) -> Any:
    """`given` in JSON's own types. Nothing can interrupt that work, so it has a bound."""
    if json_size(frozen := freeze(given), MAX_BYTES) > MAX_BYTES:
        raise StageContractError(f"'{name}' is over {MAX_BYTES:,} bytes as JSON")
    return to_json(frozen)


def read_tools(given: Any) -> list[dict[str, Any]]:
    if given is None:
        return []
    with _checking("tools"):
        checked = msgspec.convert(small_json("tools", given), _Tools)
        tools: list[dict[str, Any]] = msgspec.to_builtins(checked)
    if len({tool["function"]["name"] for tool in tools}) < len(tools):
        raise StageContractError("'tools': two have the same name")
    return tools


@contextmanager
def _checking(name: str) -> Iterator[None]:
    try:
        yield
    except (msgspec.ValidationError, UnicodeError) as error:
        raise StageContractError(f"'{name}': {error!s:.300}".replace("`$", f"`{name}")) from None
