"""The support bot's model stages. With no model configured they fail at once, and cost nothing.

Each spec's `reserve` is what an estimate shows. An attempt reserves what `chat_reservation` gives
for the host's model, and `chat` replaces that with the provider's own count.
"""

from stageflow import BaseStage, EventSpec, register_stage
from stageflow.llm import chat, chat_reservation

TRIAGE_INSTRUCTION = "You sort support tickets. Give the ticket's topic and urgency as JSON."
TRIAGE_SCHEMA = {
    "type": "object",
    "properties": {
        "topic": {
            "type": "string",
            "enum": ["billing", "account", "delivery", "technical", "other"],
        },
        "urgency": {"type": "string", "enum": ["low", "normal", "high"]},
    },
    "required": ["topic", "urgency"],
    "additionalProperties": False,
}
REPLY_INSTRUCTION = (
    "You answer support tickets. Write a short, polite reply in the customer's language. "
    "Use only the facts in the article; with no article, say that we are looking into it."
)


@register_stage("LlmTriageStage")
class LlmTriageStage(BaseStage):
    """
    description: {en: Classify a ticket with a model, ru: Классифицировать обращение моделью}
    icon: 🧠
    color: "#7c3aed"
    arguments:
      text: {type: string, description: {en: The ticket, ru: Текст обращения}}
    outputs:
      topic: {type: string, description: {en: What it is about, ru: Тема}}
      urgency: {type: string, description: {en: "low, normal or high", ru: "low, normal или high"}}
    reserve:
      llm_calls: 1
      # 900 for the instruction, the schema and the provider's template; 60 for the answer.
      tokens: size(bytes(args.text)) + 900 + 60
    """

    category = "support.model"
    timeout = 60

    @staticmethod
    def request(arguments):
        options = {"system": TRIAGE_INSTRUCTION, "schema": TRIAGE_SCHEMA, "max_tokens": 60}
        return {"prompt": arguments["text"], **options}

    @classmethod
    def reservation(cls, declared, arguments, session):
        return chat_reservation(session, **cls.request(arguments))

    async def run(self):
        reply = await chat(self, **self.request(self.arguments), stream=False)
        self.set_outputs(reply.data)


@register_stage("LlmReplyStage")
class LlmReplyStage(BaseStage):
    """
    description: {en: Write a reply with a model, ru: Написать ответ с помощью модели}
    icon: ✍️
    color: "#7c3aed"
    arguments:
      text: {type: string, description: {en: The ticket, ru: Текст обращения}}
      article:
        type: string?
        default: null
        description: {en: What the knowledge base says, ru: Статья из базы знаний}
    outputs:
      reply: {type: string, description: {en: The reply, ru: Текст ответа}}
    reserve:
      llm_calls: 1
      # 750 for the instruction and the provider's template; 300 for the answer.
      tokens: >-
        size(bytes(args.text)) + (args.article == null ? 0 : size(bytes(args.article))) + 750 + 300
    """

    category = "support.model"
    timeout = 60
    allowed_events = (EventSpec("text", "A piece of the reply", {"stream": bool, "text": str}),)

    @staticmethod
    def request(arguments):
        prompt = f"Article:\n{arguments['article'] or '(none)'}\n\nTicket:\n{arguments['text']}"
        return {"prompt": prompt, "system": REPLY_INSTRUCTION, "max_tokens": 300}

    @classmethod
    def reservation(cls, declared, arguments, session):
        return chat_reservation(session, **cls.request(arguments))

    async def run(self):
        reply = await chat(self, **self.request(self.arguments))
        self.set_outputs({"reply": reply.text.strip()})
