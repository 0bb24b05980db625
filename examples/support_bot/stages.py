"""The support bot's stages. Each docstring is the stage's spec.

The help desk is two files in `data/`, and sending a reply only emits an event. To make the bot
real, replace the bodies of these stages: the graphs and the plans stay as they are.
"""

import json
import re
from functools import cache
from pathlib import Path

from stageflow import BaseStage, EventSpec, register_stage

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


@cache
def records(name):
    return json.loads((Path(__file__).parent / "data" / name).read_text("utf-8-sig"))


def mentions(text, stems):
    """How many of `stems` begin a word of `text`."""
    words = " " + " ".join(re.findall(r"\w+", text.casefold()))
    return sum(f" {stem}" in words for stem in stems)


@register_stage("LoadTicketStage")
class LoadTicketStage(BaseStage):
    """
    description: {en: Load a ticket from the help desk, ru: Загрузить обращение из базы}
    icon: 🎫
    color: "#2563eb"
    arguments:
      ticket_id:
        type: string
        description: {en: Such as T-1001, ru: "Например, T-1001"}
    outputs:
      subject: {type: string, description: {en: The subject line, ru: Тема обращения}}
      text:
        type: string
        description: {en: The subject and the message, ru: Тема и текст обращения}
      language: {type: string, description: {en: en or ru, ru: en или ru}}
    """

    category = "support.tickets"

    async def run(self):
        wanted = self.arguments["ticket_id"]
        ticket = next((t for t in records("tickets.json") if t["id"] == wanted), None)
        if ticket is None:
            raise LookupError(f"there is no ticket {wanted!r}")
        subject, language = ticket["subject"], ticket["language"]
        text = f"{subject}\n\n{ticket['message']}"
        self.set_outputs({"subject": subject, "text": text, "language": language})


@register_stage("ListTicketsStage")
class ListTicketsStage(BaseStage):
    """
    description: {en: List the open tickets, ru: Получить список открытых обращений}
    icon: 📥
    color: "#2563eb"
    arguments: {}
    outputs:
      ticket_ids:
        type: list<string>
        description: {en: Oldest first, ru: От старых к новым}
    """

    category = "support.tickets"

    async def run(self):
        self.set_outputs({"ticket_ids": [ticket["id"] for ticket in records("tickets.json")]})


@register_stage("ClassifyByRulesStage")
class ClassifyByRulesStage(BaseStage):
    """
    description:
      en: Find a ticket's topic and urgency by keywords
      ru: Определить тему и срочность по ключевым словам
    icon: 🏷️
    color: "#7c3aed"
    arguments:
      text: {type: string, description: {en: The ticket, ru: Текст обращения}}
    outputs:
      topic:
        type: string
        description:
          en: billing, account, delivery, technical or other
          ru: billing, account, delivery, technical или other
      urgency:
        type: string
        description: {en: "low, normal or high", ru: "low, normal или high"}
    """

    category = "support.triage"

    async def run(self):
        text = self.arguments["text"]
        scores = {"other": 0} | {topic: mentions(text, stems) for topic, stems in TOPICS.items()}
        # "Не срочно" holds "срочно", so the relaxed phrases go first.
        if mentions(text, RELAXED):
            urgency = "low"
        else:
            urgency = "high" if mentions(text, URGENT) else "normal"
        self.set_outputs({"topic": max(scores, key=scores.get), "urgency": urgency})


@register_stage("SearchKnowledgeBaseStage")
class SearchKnowledgeBaseStage(BaseStage):
    """
    description:
      en: Find the article that best answers a question. Costs one lookup
      ru: Найти статью, которая лучше всего отвечает на вопрос. Стоит один запрос
    icon: 🔎
    color: "#0891b2"
    arguments:
      query: {type: string, description: {en: The question, ru: Вопрос}}
      language:
        type: string
        default: en
        description: {en: The language of the answer, ru: Язык ответа}
    outputs:
      found: {type: bool, description: {en: Whether an article fits, ru: Нашлась ли статья}}
      article_id: {type: "string?", description: {en: The article's id, ru: Номер статьи}}
      article: {type: "string?", description: {en: The article's text, ru: Текст статьи}}
    """

    category = "support.knowledge"

    async def run(self):
        query, language = self.arguments["query"], self.arguments["language"]
        self.charge(kb_lookups=1)
        best = max(records("knowledge_base.json"), key=lambda a: mentions(query, a["keywords"]))
        # One shared word is chance.
        if mentions(query, best["keywords"]) < 2:
            self.set_outputs({"found": False, "article_id": None, "article": None})
        else:
            article = best["text"].get(language, best["text"]["en"])
            self.set_outputs({"found": True, "article_id": best["id"], "article": article})


@register_stage("RenderReplyStage")
class RenderReplyStage(BaseStage):
    """
    description: {en: Write a reply from a template, ru: Составить ответ по шаблону}
    icon: 📝
    color: "#059669"
    arguments:
      subject: {type: string, description: {en: The ticket's subject, ru: Тема обращения}}
      article:
        type: string
        optional: true
        description:
          en: The answer. Without one, the reply promises to follow up
          ru: Суть ответа. Без неё клиенту обещают написать позже
      language:
        type: string
        default: en
        description: {en: en or ru, ru: en или ru}
    outputs:
      reply: {type: string, description: {en: Ready to send, ru: Готовый ответ}}
    """

    category = "support.replies"

    async def run(self):
        args = self.arguments
        language = args["language"] if args["language"] in REPLIES else "en"
        answer = args.get("article") or NO_ANSWER[language]
        reply = REPLIES[language].format(subject=args["subject"], answer=answer)
        self.set_outputs({"reply": reply})


@register_stage("SendReplyStage")
class SendReplyStage(BaseStage):
    """
    description: {en: Send a reply to the customer, ru: Отправить ответ клиенту}
    icon: 📤
    color: "#059669"
    arguments:
      ticket_id: {type: string, description: {en: The ticket to answer, ru: Номер обращения}}
      reply: {type: string, description: {en: What to send, ru: Текст ответа}}
    outputs:
      message_id:
        type: string
        description: {en: The id of the sent message, ru: Номер отправленного сообщения}
    reserve:
      replies_sent: 1  # held before the stage starts, so a one-reply plan never sends two
    """

    category = "support.replies"
    allowed_events = (EventSpec("reply_sent", "A reply went out", {"ticket_id": str}),)

    async def run(self):
        # A real mail service takes this key, and drops the second copy after a retry or a crash.
        message_id = self.idempotency_key
        self.emit("reply_sent", {"ticket_id": self.arguments["ticket_id"]})
        self.set_outputs({"message_id": message_id})
        self.charge(replies_sent=1, reply_chars=len(self.arguments["reply"]))


@register_stage("EscalateStage")
class EscalateStage(BaseStage):
    """
    description: {en: Hand a ticket to a person, ru: Передать обращение сотруднику}
    icon: 🚨
    color: "#dc2626"
    arguments:
      ticket_id: {type: string, description: {en: The ticket, ru: Номер обращения}}
      reason: {type: string, description: {en: Why the bot gave up, ru: Почему бот не ответил}}
      topic:
        type: string
        default: other
        description: {en: Decides the queue, ru: Определяет очередь}
    outputs:
      queue: {type: string, description: {en: Where it went, ru: Куда передано}}
    """

    category = "support.tickets"
    allowed_events = (
        EventSpec(
            "ticket_escalated",
            "A ticket went to a person",
            {"ticket_id": str, "queue": str, "reason": str},
        ),
    )

    async def run(self):
        args = self.arguments
        queue = args["topic"] if args["topic"] in TOPICS else "general"
        self.emit(
            "ticket_escalated",
            {"ticket_id": args["ticket_id"], "queue": queue, "reason": args["reason"]},
        )
        self.set_outputs({"queue": queue})
        self.charge(escalations=1)
