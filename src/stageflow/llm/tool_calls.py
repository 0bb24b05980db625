"""A model's calls of tools: put together from a stream's fragments, and made safe to act on."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Final, NamedTuple

from stageflow.document.agent import MAX_CALLS, TOOL_NAME
from stageflow.llm.errors import LlmBadOutput
from stageflow.llm.text import StreamedText, parse_json

_MAX_SIGNATURE: Final = 100_000
_ID: Final = re.compile("[!-~]{1,4096}")


class ToolCall(NamedTuple):
    id: str
    """Unique in its conversation."""
    name: str
    arguments: dict[str, Any] | None
    """Not yet held to the tool's parameters. `None` if there is an `error`."""
    error: str | None
    """Why the call cannot be made, in words for the model."""


@dataclass
class Draft:
    """A call as far as it has arrived."""

    id: Any
    name: StreamedText = field(default_factory=StreamedText)
    arguments: StreamedText = field(default_factory=StreamedText)
    extra_content: dict[str, Any] = field(default_factory=dict)

    def keep_signature(self, extra: Any) -> None:
        """Gemini refuses a conversation in which its calls come back without their signatures."""
        for vendor in ("google", "vertex") if isinstance(extra, dict) else ():
            signature = (extra.get(vendor) or {}).get("thought_signature")
            if isinstance(signature, str) and len(signature) <= _MAX_SIGNATURE:
                self.extra_content[vendor] = {"thought_signature": signature}


class Drafts:
    """Sorts fragments into calls. Some providers give no index, or the same one to every call."""

    def __init__(self) -> None:
        self._all: list[Draft] = []
        self._open: dict[int | None, Draft] = {}
        self._too_many = False

    def find(self, index: Any, id: Any, name: str, arguments: str) -> Draft:
        """The call that a fragment belongs to."""
        index = index if type(index) is int else None
        id = id if isinstance(id, str) and _ID.fullmatch(id) else None
        draft = self._open.get(index)
        if id and index is None and not name:
            draft = next((known for known in reversed(self._all) if known.id == id), draft)
        if draft is None or (name and _begins_another(draft, index, id, name, arguments)):
            draft = Draft(id)
            if len(self._all) == MAX_CALLS:
                self._too_many = True
                return draft
            self._all.append(draft)
        draft.id = draft.id or id
        self._open[index] = self._open[None] = draft
        return draft

    def finish(
        self, offered: Collection[str], taken: Iterable[str], cut_short: bool
    ) -> Iterator[tuple[ToolCall, dict[str, Any]]]:
        """Each call, and its form in the assistant's message, which any provider takes back."""
        if self._too_many:
            raise LlmBadOutput(f"the model asked for more than {MAX_CALLS} tool calls at once")
        used = set(taken)
        spare = (f"call{n:05}" for n in count(1))  # nine letters and digits, as Mistral demands
        for draft in self._all:
            name, text = str(draft.name), str(draft.arguments).strip()
            if not (name or text):
                continue
            id = draft.id
            while id is None or id in used:
                id = next(spare)
            used.add(id)
            arguments, error = _arguments(text, cut_short)
            if name not in offered:
                arguments, error = None, f"there is no tool {name[:64]!r}"
                name = name if re.match(TOOL_NAME, name) else "unknown"
            function = {"name": name, "arguments": text if arguments else "{}"}
            sent = {"id": id, "type": "function", "function": function}
            extra = {"extra_content": draft.extra_content} if draft.extra_content else {}
            yield ToolCall(id, name, arguments, error), sent | extra


def _begins_another(draft: Draft, index: int | None, id: Any, name: str, arguments: str) -> bool:
    """Whether a fragment with a name starts a call, or only repeats or continues `draft`."""
    if id and draft.id and id != draft.id:
        return True
    if not draft.name.last:
        return False
    if name != str(draft.name):
        return index is None or bool(draft.arguments.last)
    opens = arguments.startswith("{") or (index is None and not arguments)
    return opens and draft.arguments.last.rstrip().endswith("}")


def _arguments(text: str, cut_short: bool) -> tuple[dict[str, Any] | None, str | None]:
    try:
        # Some models write nothing for no arguments. After a cut, nothing may mean anything.
        value = parse_json(text if text or cut_short else "{}")
    except ValueError:
        return None, f"the arguments {'were cut short' if cut_short else 'are not JSON'}"
    return (value, None) if isinstance(value, dict) else (None, "the arguments are not an object")
