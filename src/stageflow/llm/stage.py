"""The general model stage."""

from collections.abc import Mapping
from typing import Any

from stageflow.llm.allowance import TEMPLATE_TOKENS
from stageflow.llm.call import chat, chat_reservation
from stageflow.llm.request import SCHEMA_INSTRUCTION
from stageflow.stages.base import BaseStage
from stageflow.stages.registry import register_stage
from stageflow.stages.spec import EventSpec, declare, field, spec_of

# For estimates, which know no model. `%s` prints a schema with no quotes, hence the 2.
_TOKENS = (
    "size(bytes(args.prompt))"
    " + (args.system == null ? 0 : size(bytes(args.system)))"
    " + (args.schema == null ? 0 : 2 * size(bytes('%s'.format([args.schema])))"
    f" + {len(SCHEMA_INSTRUCTION) + 2})"
    f" + {TEMPLATE_TOKENS} + args.max_tokens"
)


@register_stage("ChatStage")
@declare(
    icon="💬",
    description={"en": "Ask the host's language model", "ru": "Задаёт вопрос языковой модели"},
    arguments={
        "prompt": field("string", "What to ask", "Запрос"),
        "system": field("string?", "Standing instructions", "Системная инструкция", default=None),
        "max_tokens": field(
            "int", "The longest reply", "Предел длины ответа", default=1024, minimum=1
        ),
        "schema": field("any", "A JSON Schema for the reply", "JSON Schema ответа", default=None),
    },
    outputs={
        "text": field("string", "The reply", "Ответ"),
        "data": field("any", "The reply as a value, given a schema", "Ответ, разобранный по схеме"),
        "finish_reason": field(
            "string", "stop, or length if the reply was cut short", "stop или length, если оборван"
        ),
    },
    reserve={"llm_calls": 1, "tokens": _TOKENS},
)
class ChatStage(BaseStage):
    category = "llm"
    timeout = 120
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
        if getattr(spec_of(cls).reserve["tokens"], "source", None) != _TOKENS:
            return declared  # a subclass with a formula of its own sends what it likes
        return {**declared, **chat_reservation(session, **_options(arguments))}

    async def run(self) -> None:
        reply = await chat(self, **_options(self.arguments))
        self.set_outputs(reply._asdict())


def _options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    # By name: an argument such as `service` must never reach `chat` from a graph.
    return {name: arguments[name] for name in ("prompt", "system", "max_tokens", "schema")}
