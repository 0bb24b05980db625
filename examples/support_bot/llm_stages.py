"""The support bot's model stages. With no model configured they fail at once, and cost nothing.

Each `reserve` is what an estimate shows. An attempt reserves what `chat_reservation` gives for the
host's model, and `chat` replaces that with the provider's own count.
"""

from typing import Annotated, Literal, TypedDict

from stageflow import Described, EventSpec, StageContext, stage
from stageflow.llm import chat, chat_reservation

TOPICS = ("billing", "account", "delivery", "technical", "other")
URGENCIES = ("low", "normal", "high")
TRIAGE = {
    "system": "You sort support tickets. Give the ticket's topic and urgency as JSON.",
    "schema": {
        "type": "object",
        "properties": {
            "topic": {"type": "string", "enum": list(TOPICS)},
            "urgency": {"type": "string", "enum": list(URGENCIES)},
        },
        "required": ["topic", "urgency"],
        "additionalProperties": False,
    },
    "max_tokens": 60,
}
REPLY = {
    "system": (
        "You answer support tickets. Write a short, polite reply in the customer's language. "
        "Use only the facts in the article; with no article, say that we are looking into it."
    ),
    "max_tokens": 300,
}

Ticket = Annotated[str, Described(en="The ticket", ru="Текст обращения")]
Article = Annotated[
    str | None, Described(en="What the knowledge base says", ru="Статья из базы знаний")
]


class Triage(TypedDict):
    topic: Annotated[Literal[TOPICS], Described(en="What it is about", ru="Тема")]
    urgency: Annotated[Literal[URGENCIES], Described(en="How urgent it is", ru="Срочность")]


@stage(
    name="LlmTriageStage",
    description={
        "en": "Classify a ticket with a model",
        "ru": "Классифицировать обращение моделью",
    },
    category="support.model",
    icon="🧠",
    color="#7c3aed",
    timeout=60,
    # 900 for the instruction, the schema and the provider's template; 60 for the answer.
    reserve={"llm_calls": 1, "tokens": "size(bytes(args.text)) + 900 + 60"},
    reservation=lambda _, args, session: chat_reservation(session, args["text"], **TRIAGE),
)
async def triage(ctx: StageContext, text: Ticket) -> Triage:
    return (await chat(ctx, text, **TRIAGE, stream=False)).data


class Draft(TypedDict):
    reply: Annotated[str, Described(en="The reply", ru="Текст ответа")]


def prompt(text, article):
    return f"Article:\n{article or '(none)'}\n\nTicket:\n{text}"


@stage(
    name="LlmReplyStage",
    description={"en": "Write a reply with a model", "ru": "Написать ответ с помощью модели"},
    category="support.model",
    icon="✍️",
    color="#7c3aed",
    timeout=60,
    # 750 for the instruction and the provider's template; 300 for the answer.
    reserve={
        "llm_calls": 1,
        "tokens": "size(bytes(args.text + (args.article == null ? '' : args.article))) + 750 + 300",
    },
    reservation=lambda _, args, session: chat_reservation(session, prompt(**args), **REPLY),
    allowed_events=[EventSpec("text", "A piece of the reply", {"stream": bool, "text": str})],
)
async def write_reply(ctx: StageContext, text: Ticket, article: Article = None) -> Draft:
    reply = await chat(ctx, prompt(text, article), **REPLY)
    return Draft(reply=reply.text.strip())
