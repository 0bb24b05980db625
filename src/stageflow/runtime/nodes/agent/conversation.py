"""What an agent has said and heard so far."""

import json
from collections.abc import Generator, Mapping, Sequence
from io import StringIO
from typing import Any, Final

from stageflow.metering.memory import ByteLimiter
from stageflow.runtime.core.frame import Frame
from stageflow.values import MISSING, freeze, grow, json_size, to_json
from stageflow.values.encoding import key_text

_LONGEST_ERROR: Final = 2_000
_PIECE: Final = 4_000
"""The bytes of a result that are written in one step."""
_encode: Final = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class Conversation:
    """It lives in a frame of its own, so it is weighed and checkpointed as variables are.

    The result of each call of the open turn is kept under the call's index.
    """

    def __init__(self, memory: ByteLimiter | None) -> None:
        self.frame = Frame(memory, None, {})

    def begin(self, messages: Sequence[Any] | None, prompt: str | None) -> None:
        asked = [] if prompt is None else [{"role": "user", "content": prompt}]
        said = freeze([*(messages or ()), *asked])
        self.frame.write({"turns": 0, "messages": said, "calls": freeze([]), "data": None})

    @property
    def turns(self) -> int:
        turns: int = self.frame["turns"]
        return turns

    @property
    def calls(self) -> Sequence[Mapping[str, Any]]:
        """Those that the open turn has asked for."""
        calls: Sequence[Mapping[str, Any]] = self.frame["calls"]
        return calls

    def hear(self, reply: Mapping[str, Any]) -> None:
        """Open a turn with the outputs of `ChatStage`."""
        messages = grow(self.frame.held("messages"), freeze([reply["message"]]))
        turn = {"turns": self.turns + 1, "calls": reply["tool_calls"], "data": reply["data"]}
        self.frame.write({"messages": messages, **turn})

    def set_result(self, index: int, value: Any) -> Generator[None, None, str]:
        """Gives a frozen result as the model will read it. A large one takes many short steps."""
        text = StringIO()
        yield from _write(value, text)
        whole = text.getvalue().encode(errors="replace").decode()  # no half characters in a request
        self.frame.write({str(index): whole})
        return whole

    def results(self) -> list[str | None]:
        return [self.frame.get(str(index)) for index in range(len(self.calls))]

    def close_turn(self, results: Sequence[str | None]) -> None:
        """Answer every call, so that any provider takes the messages back."""
        unfinished = _encode(error_result("the agent's budget was met before this call ended"))
        answers = [
            {"role": "tool", "tool_call_id": call["id"], "content": result or unfinished}
            for call, result in zip(self.calls, results, strict=True)
        ]
        messages = grow(self.frame.held("messages"), freeze(answers))
        spent = dict.fromkeys(map(str, range(len(answers))), MISSING)
        self.frame.write({**spent, "calls": freeze([]), "messages": messages})

    def outputs(self) -> dict[str, Any]:
        messages = self.frame["messages"]
        text = None
        if self.turns:
            text = next(m for m in reversed(messages) if m["role"] == "assistant")["content"]
        return {"text": text or "", "messages": messages, "data": self.frame["data"]}


def error_result(text: str) -> dict[str, str]:
    return {"error": text[:_LONGEST_ERROR]}


def _write(value: Any, text: StringIO) -> Generator[None, None, None]:
    if not isinstance(value, (list, dict)) or json_size(value, _PIECE) <= _PIECE:
        text.write(_encode(to_json(value)))
        return
    is_dict = isinstance(value, dict)
    text.write("{" if is_dict else "[")
    for index, member in enumerate(value):
        text.write("," if index else "")
        if is_dict:
            text.write(f"{_encode(key_text(member))}:")
        yield from _write(value[member] if is_dict else member, text)
        yield
    text.write("}" if is_dict else "]")
