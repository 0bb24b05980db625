"""The messages and tools that a request may hold: the protocol's shapes, and text alone.

Anything else, such as the address of an image, would cost what no reservation covers.
"""

from typing import Annotated, Any, Final, Literal

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from stageflow.document.agent import MAX_TOOLS, TOOL_NAME
from stageflow.exceptions import StageContractError
from stageflow.values import freeze, json_size, to_json

MAX_BYTES: Final = 250_000
"""Of a schema, and of all the tools together."""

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


def read_messages(given: Any) -> list[dict[str, Any]]:
    return _checked("messages", given, _Messages)


def small_json(name: str, given: Any) -> Any:
    """`given` in JSON's own types. Nothing can interrupt that work, so it has a bound."""
    if json_size(frozen := freeze(given), MAX_BYTES) > MAX_BYTES:
        raise StageContractError(f"'{name}' is over {MAX_BYTES:,} bytes as JSON")
    return to_json(frozen)


def read_tools(given: Any) -> list[dict[str, Any]]:
    tools = _checked("tools", small_json("tools", given), _Tools)
    if len({tool["function"]["name"] for tool in tools}) < len(tools):
        raise StageContractError("'tools': two have the same name")
    return tools


def _checked(name: str, given: Any, shape: Any) -> list[dict[str, Any]]:
    if given is None:
        return []
    try:
        checked: list[dict[str, Any]] = msgspec.to_builtins(msgspec.convert(given, shape))
    except (msgspec.ValidationError, UnicodeError) as error:
        raise StageContractError(f"'{name}': {error!s:.300}".replace("`$", f"`{name}")) from None
    return checked
