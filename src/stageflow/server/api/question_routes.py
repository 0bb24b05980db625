"""A tenant's open questions, and the page that a link to one opens."""

import json
from functools import partial
from typing import Any, Final, TypedDict

from starlette.responses import Response

from stageflow.server.api import contents, shapes
from stageflow.server.api.approval import form
from stageflow.server.api.approval.page import ApprovalPage
from stageflow.server.api.bodies import Raw
from stageflow.server.api.exchange import ApiCall, IdCursor, PageSize, answer
from stageflow.server.api.routing import Routes
from stageflow.server.db import questions
from stageflow.server.errors import Refusal
from stageflow.server.jsontext import dump
from stageflow.server.service import steering

routes = Routes()

_PAGE_BYTES: Final = 1_000_000
_COPIES: Final = 30
"""Of a question's JSON while its page is made: as values, and as HTML."""


class Question(shapes.WaitingFor):
    run: str
    name: str | None
    id: str
    prompt: str | None
    shown: shapes.Object
    payload_schema: Any
    opened: float


class Questions(TypedDict):
    questions: list[Question]
    next: str | None


@routes.get("/api/questions", Questions)
async def list_questions(
    call: ApiCall,
    limit: PageSize = 50,
    cursor: IdCursor = None,
) -> Response:
    found, has_more = await call.query(
        lambda c: questions.listing(c, call.tenant.id, cursor or "", limit, _PAGE_BYTES)
    )
    listed = ",".join(question.json for question in found)
    return answer(f'{{"questions":[{listed}],"next":{dump(found[-1].key if has_more else None)}}}')


@routes.add("GET", "/answer/{token}", str, media_type="text/html")
async def show_question(call: ApiCall, token: str) -> Response:
    asked, size = await _asked(call, token)
    fields = form.fields_of(asked["payload_schema"])
    return await call.compute(partial(_page(call).question, asked, fields), size)


@routes.add("POST", "/answer/{token}", str, media_type="text/html")
async def answer_question(call: ApiCall, token: str, body: Raw) -> Response:
    (asked, size), page, error = await _asked(call, token), _page(call), ""
    fields = form.fields_of(asked["payload_schema"])
    payload = await call.compute(
        lambda: form.fill(fields, contents.form_fields(body.content), page.words)
    )
    if not any(field.problem for field in fields):
        try:
            await steering.give_answer(
                call, asked["run"], asked["input"], payload, asked["id"], call.actor
            )
        except Refusal as refusal:
            if refusal.status != 400:
                raise _closed() if refusal.status in (404, 409) else refusal from None
            error = str(refusal).removeprefix("PayloadValidationError: ")
        else:
            return page.thanks()
    return await call.compute(partial(page.question, asked, fields, error), size)


async def _asked(call: ApiCall, token: str) -> tuple[dict[str, Any], int]:
    """The question that a link is for, and the length of its JSON."""
    tenant, key = call.host.links.read("answer", token)
    if (question := await call.query(partial(questions.read, tenant=tenant, key=key))) is None:
        raise _closed()
    text = question.json
    await call.request.reserve(_COPIES * len(text))
    return await call.compute(partial(json.loads, text), len(text)), len(text)


def _page(call: ApiCall) -> ApprovalPage:
    return ApprovalPage(call.host.config.editor, call.locale)


def _closed() -> Refusal:
    return Refusal(410, "the question is closed")
