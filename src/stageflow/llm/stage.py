"""The general model stage."""

from stageflow.llm.call import TEMPLATE_TOKENS, chat
from stageflow.stages.base import BaseStage
from stageflow.stages.registry import register_stage
from stageflow.stages.spec import EventSpec, declare, field

# A token for each byte holds for any script. `%s` prints a schema with no quotes, hence the 2.
_TOKENS = (
    "size(bytes(args.prompt))"
    " + (args.system == null ? 0 : size(bytes(args.system)))"
    " + (args.schema == null ? 0 : 2 * size(bytes('%s'.format([args.schema]))))"
    f" + {TEMPLATE_TOKENS} + args.max_tokens"
)


@register_stage("ChatStage")
@declare(
    icon="💬",
    description={"en": "Ask the host's language model", "ru": "Задаёт вопрос языковой модели"},
    arguments={
        "prompt": field("string", "What to ask", "Запрос"),
        "system": field("string?", "Standing instructions", "Системная инструкция", default=None),
        "max_tokens": field("int", "The longest reply", "Предел длины ответа", default=1024),
        "schema": field("any", "A JSON Schema for the reply", "JSON Schema ответа", default=None),
    },
    outputs={
        "text": field("string", "The reply", "Ответ"),
        "data": field("any", "The reply as a value, given a schema", "Ответ, разобранный по схеме"),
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

    async def run(self) -> None:
        # By name: an argument such as `service` must never reach `chat` from a graph.
        options = {name: self.arguments[name] for name in ("system", "max_tokens", "schema")}
        reply = await chat(self, self.arguments["prompt"], **options)
        self.set_outputs({"text": reply.text, "data": reply.data})
