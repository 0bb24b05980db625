"""The support bot's stages. Each function's annotations are its spec, which every run enforces.

The help desk is two files in `data/`, and sending a reply only emits an event. To make the bot
real, replace the bodies of these stages: the graphs and the plans stay as they are.
"""

import json
import re
from functools import cache
from pathlib import Path
from typing import Annotated, Literal, TypedDict

from pydantic import Field

from stageflow import Described, EventSpec, StageContext, stage

# Word beginnings, so that one entry covers "refund" and "refunded", or "счёт" and "счёта".
TOPICS = {
    "billing": ("charge", "invoice", "refund", "subscription", "списа", "подписк", "возврат"),
    "account": ("password", "account", "sign", "парол", "аккаунт", "войти"),
    "delivery": ("parcel", "tracking", "deliver", "courier", "посылк", "достав", "курьер"),
    "technical": ("crash", "error", "export", "api", "ошибк", "вылета", "приложени"),
}
URGENT = ("urgent", "immediately", "outage", "stolen", "hacked", "срочно", "взлом")
RELAXED = ("no rush", "no hurry", "не срочно", "не к спеху")

REPLIES = {
    "en": "Hello,\n\nThank you for writing to us about “{subject}”. {answer}\n\nThe support team",
    "ru": "Здравствуйте!\n\nСпасибо за обращение «{subject}». {answer}\n\nСлужба поддержки",
}
NO_ANSWER = {
    "en": "We are looking into it and will write again within one working day.",
    "ru": "Мы разбираемся и ответим в течение одного рабочего дня.",
}

TicketId = Annotated[
    str, Field(max_length=20), Described(en="Such as T-1001", ru="Например, T-1001")
]
Subject = Annotated[
    str, Field(max_length=500), Described(en="The subject line", ru="Тема обращения")
]
Text = Annotated[str, Field(max_length=20_000)]
Language = Annotated[str, Field(max_length=10), Described(en="en or ru", ru="en или ru")]
Topic = Annotated[
    Literal["billing", "account", "delivery", "technical", "other"],
    Described(en="What the ticket is about", ru="Тема, к которой относится обращение"),
]


@cache
def records(name):
    return json.loads((Path(__file__).parent / "data" / name).read_text("utf-8-sig"))


def mentions(text, stems):
    """How many of `stems` begin a word of `text`."""
    words = " " + " ".join(re.findall(r"\w+", text.casefold()))
    return sum(f" {stem}" in words for stem in stems)


class Ticket(TypedDict):
    subject: Subject
    text: Annotated[str, Described(en="The subject and the message", ru="Тема и текст обращения")]
    language: Language


@stage(
    name="LoadTicketStage",
    description={"en": "Load a ticket from the help desk", "ru": "Загрузить обращение из базы"},
    category="support.tickets",
    icon="🎫",
    color="#2563eb",
)
async def load_ticket(ticket_id: TicketId) -> Ticket:
    ticket = next((t for t in records("tickets.json") if t["id"] == ticket_id), None)
    if ticket is None:
        raise LookupError(f"there is no ticket {ticket_id!r}")
    text = f"{ticket['subject']}\n\n{ticket['message']}"
    return Ticket(subject=ticket["subject"], text=text, language=ticket["language"])


class OpenTickets(TypedDict):
    ticket_ids: Annotated[list[str], Described(en="Oldest first", ru="От старых к новым")]


@stage(
    name="ListTicketsStage",
    description={"en": "List the open tickets", "ru": "Получить список открытых обращений"},
    category="support.tickets",
    icon="📥",
    color="#2563eb",
)
async def list_tickets() -> OpenTickets:
    return OpenTickets(ticket_ids=[ticket["id"] for ticket in records("tickets.json")])


class Triage(TypedDict):
    topic: Topic
    urgency: Annotated[
        Literal["low", "normal", "high"],
        Described(en="low, normal or high", ru="low, normal или high"),
    ]


@stage(
    name="ClassifyByRulesStage",
    description={
        "en": "Find a ticket's topic and urgency by keywords",
        "ru": "Определить тему и срочность по ключевым словам",
    },
    category="support.triage",
    icon="🏷️",
    color="#7c3aed",
)
async def classify_by_rules(
    text: Annotated[Text, Described(en="The ticket", ru="Текст обращения")],
) -> Triage:
    scores = {"other": 0} | {topic: mentions(text, stems) for topic, stems in TOPICS.items()}
    # "Не срочно" holds "срочно", so the relaxed phrases go first.
    urgency = "low" if mentions(text, RELAXED) else "high" if mentions(text, URGENT) else "normal"
    return Triage(topic=max(scores, key=scores.get), urgency=urgency)


class Search(TypedDict):
    found: Annotated[bool, Described(en="Whether an article fits", ru="Нашлась ли статья")]
    article_id: Annotated[str | None, Described(en="The article's id", ru="Номер статьи")]
    article: Annotated[str | None, Described(en="The article's text", ru="Текст статьи")]


@stage(
    name="SearchKnowledgeBaseStage",
    description={
        "en": "Find the article that best answers a question. Costs one lookup",
        "ru": "Найти статью, которая лучше всего отвечает на вопрос. Стоит один запрос",
    },
    category="support.knowledge",
    icon="🔎",
    color="#0891b2",
    reserve={"kb_lookups": 1},
)
async def search_knowledge_base(
    query: Annotated[Text, Described(en="The question", ru="Вопрос")], language: Language = "en"
) -> Search:
    best = max(records("knowledge_base.json"), key=lambda a: mentions(query, a["keywords"]))
    if mentions(query, best["keywords"]) < 2:  # one shared word is chance
        return Search(found=False, article_id=None, article=None)
    article = best["text"].get(language, best["text"]["en"])
    return Search(found=True, article_id=best["id"], article=article)


class Draft(TypedDict):
    reply: Annotated[str, Described(en="Ready to send", ru="Готовый ответ")]


@stage(
    name="RenderReplyStage",
    description={"en": "Write a reply from a template", "ru": "Составить ответ по шаблону"},
    category="support.replies",
    icon="📝",
    color="#059669",
)
async def render_reply(
    subject: Subject,
    article: Annotated[
        Text | None,
        Described(
            en="The answer. Without one, the reply promises to follow up",
            ru="Суть ответа. Без неё клиенту обещают написать позже",
        ),
    ] = None,
    language: Language = "en",
) -> Draft:
    language = language if language in REPLIES else "en"
    answer = article or NO_ANSWER[language]
    return Draft(reply=REPLIES[language].format(subject=subject, answer=answer))


class Sent(TypedDict):
    message_id: Annotated[
        str, Described(en="The id of the sent message", ru="Номер отправленного сообщения")
    ]


@stage(
    name="SendReplyStage",
    description={"en": "Send a reply to the customer", "ru": "Отправить ответ клиенту"},
    category="support.replies",
    icon="📤",
    color="#059669",
    # Held before the stage starts, so a one-reply plan never sends two.
    reserve={"replies_sent": 1, "reply_chars": "size(args.reply)"},
    allowed_events=[EventSpec("reply_sent", "A reply went out", {"ticket_id": str})],
)
async def send_reply(
    ctx: StageContext,
    ticket_id: TicketId,
    reply: Annotated[Text, Described(en="What to send", ru="Текст ответа")],
) -> Sent:
    ctx.emit("reply_sent", {"ticket_id": ticket_id})
    ctx.charge(replies_sent=1, reply_chars=len(reply))
    # A real mail service takes this key, and drops the second copy after a retry or a crash.
    return Sent(message_id=ctx.idempotency_key)


class Escalation(TypedDict):
    queue: Annotated[str, Described(en="Where it went", ru="Куда передано")]


@stage(
    name="EscalateStage",
    description={"en": "Hand a ticket to a person", "ru": "Передать обращение сотруднику"},
    category="support.tickets",
    icon="🚨",
    color="#dc2626",
    reserve={"escalations": 1},
    allowed_events=[
        EventSpec(
            "ticket_escalated",
            "A ticket went to a person",
            {"ticket_id": str, "queue": str, "reason": str},
        )
    ],
)
async def escalate(
    ctx: StageContext,
    ticket_id: TicketId,
    reason: Annotated[Text, Described(en="Why the bot gave up", ru="Почему бот не ответил")],
    topic: Annotated[str, Described(en="Decides the queue", ru="Определяет очередь")] = "other",
) -> Escalation:
    queue = topic if topic in TOPICS else "general"
    ctx.emit("ticket_escalated", {"ticket_id": ticket_id, "queue": queue, "reason": reason})
    return Escalation(queue=queue)
