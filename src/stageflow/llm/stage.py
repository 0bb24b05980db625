"""The general model stage."""

from collections.abc import Mapping
from typing import Any

from stageflow import cel
from stageflow.llm.call import chat, chat_reservation
from stageflow.llm.margin import TEMPLATE_TOKENS
from stageflow.llm.offer import meters_of
from stageflow.llm.request import MAX_TOKENS, SCHEMA_INSTRUCTION, TOOL_CHOICES
from stageflow.stages.base import BaseStage
from stageflow.stages.models import ModelChoice
from stageflow.stages.registry import register_stage
from stageflow.stages.spec import EventSpec, declare, field


def _unless_null(argument: str, amount: str) -> str:
    return f"(args.{argument} == null ? 0 : {amount})"


def _as_json(argument: str, more: int = 0) -> str:
    # `%s` prints no quotes, hence the 2.
    return _unless_null(argument, f"2 * size(bytes('%s'.format([args.{argument}]))) + {more}")


_INPUT = " + ".join(
    [
        *(_unless_null(text, f"size(bytes(args.{text}))") for text in ("prompt", "system")),
        _as_json("schema", len(SCHEMA_INSTRUCTION) + 2),
        _as_json("messages"),
        _as_json("tools", TEMPLATE_TOKENS),
        str(TEMPLATE_TOKENS),
    ]
)
"""For estimates, which know no model."""
_TOKENS = f"{_INPUT} + args.max_tokens"
_BY_METER = dict(zip(meters_of(""), (_INPUT, _INPUT, "args.max_tokens"), strict=True))

_ARGUMENTS = {
    "prompt": field("string?", "What to ask", "Запрос", default=None),
    "system": field("string?", "Standing instructions", "Системная инструкция", default=None),
    "model": field("string?", "Which of the host's models", "Имя модели", default=None),
    "max_tokens": field(
        "int", "The longest reply", "Предел длины ответа", default=MAX_TOKENS, minimum=1
    ),
    "schema": field("any", "A JSON Schema for the reply", "JSON Schema ответа", default=None),
    "messages": field("list?", "The conversation so far", "Предыдущие сообщения", default=None),
    "tools": field("list?", "Functions that it may ask for", "Доступные функции", default=None),
    "tool_choice": field(
        "string",
        "Whether it must ask for one",
        "Обязателен ли вызов функции",
        default="auto",
        enum=list(TOOL_CHOICES),
    ),
}
# Not an emoji, which is an empty box on a machine with no font for it.
_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24"><path d="M4 4h16v12H9l-5 5z"'
    ' fill="none" stroke="#000" stroke-width="2" stroke-linejoin="round"/></svg>'
)


@register_stage("ChatStage")
@declare(
    icon=_ICON,
    icon_mono=True,
    description={"en": "Ask the host's language model", "ru": "Задаёт вопрос языковой модели"},
    arguments=_ARGUMENTS,
    outputs={
        "text": field("string", "The reply", "Ответ"),
        "data": field("any", "The reply as a value, given a schema", "Ответ, разобранный по схеме"),
        "finish_reason": field(
            "string", "stop, tool_calls, or length if cut short", "stop, tool_calls или length"
        ),
        "tool_calls": field("list", "The calls that it asks for", "Запрошенные вызовы функций"),
        "message": field("map", "The reply, to add to messages", "Ответ для списка messages"),
    },
    reserve={"llm_calls": 1, "tokens": _TOKENS},
)
class ChatStage(BaseStage):
    category = "llm"
    timeout = 120
    _for_estimates = (_TOKENS,)
    model_choice = ModelChoice("model", {end: cel.compile(most) for end, most in _BY_METER.items()})
    allowed_events = (
        EventSpec(
            "text",
            {"en": "The next piece of the reply", "ru": "Очередная часть ответа"},
            {"stream": bool, "text": str},
        ),
    )

    @classmethod
    def reservation(
        cls, declared: Mapping[str, float], arguments: Mapping[str, Any], session: Any
    ) -> Mapping[str, float]:
        if "tokens" in declared and arguments.get("model") is None:
            return declared  # a subclass with a formula of its own sends what it likes
        return {**chat_reservation(session, **_options(arguments)), **declared}

    async def run(self) -> None:
        reply = await chat(self, **_options(self.arguments))
        calls = [call._asdict() for call in reply.tool_calls]
        self.set_outputs({**reply._asdict(), "tool_calls": calls})


def _options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    # By name: an argument such as `service` must never reach `chat` from a graph.
    return {name: arguments[name] for name in _ARGUMENTS if name in arguments}
