"""What follows from a change to a run, in the same transaction: its questions are listed, the
host is told, and its trigger counts a failure. For most runs that is nothing."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Final

import sqlalchemy as sa

from stageflow.config.automations import NoticeType
from stageflow.server.db import notices, questions, triggers
from stageflow.server.db.pages import Posting
from stageflow.server.jsontext import dump
from stageflow.storage.statements import Insert, insert

_TOLD: Final[dict[str, NoticeType]] = {
    "completed": "run.completed",
    "failed": "run.failed",
    "budget_exceeded": "run.budget_exceeded",
}

_Rows = defaultdict[Insert, list[dict[str, Any]]]


def write(connection: sa.Connection, postings: Sequence[Posting]) -> None:
    """Call it once the runs' own rows are written."""
    rows: _Rows = defaultdict(list)
    triggered = defaultdict[str, list[Posting]](list)
    for posting in postings:
        was, now = posting.was, posting.footprint
        if now.asked != (asked := was.asked if was else ()):
            _follow_questions(connection, posting, set(asked), rows)
        if was and was.phase != "ended" and (type := _TOLD.get(posting.row["outcome"])):
            tenant = posting.row["tenant"]
            if notices.is_wanted(connection, type):
                rows[notices.ADD].append(notices.new(tenant, type, _ending(posting))._asdict())
            if posting.trigger:
                triggered[tenant].append(posting)
    for tenant, ended in triggered.items():
        rows[triggers.PUT] += _count_failures(connection, tenant, ended)
    if rows:
        insert(connection, rows)


def _follow_questions(
    connection: sa.Connection, posting: Posting, asked: set[str], rows: _Rows
) -> None:
    tenant, run_id = posting.row["tenant"], posting.row["id"]
    questions.close(connection, run_id, asked.difference(posting.footprint.asked))
    for request in (request for request in posting.requests if request.id not in asked):
        brief = {"run": run_id, "name": posting.row["name"]}
        brief |= {key: getattr(request, key) for key in ("id", "input", "node", "deadline")}
        question = questions.new(tenant, run_id, request, dump(brief))
        rows[questions.ADD].append(question._asdict())
        if notices.is_wanted(connection, "question.opened"):
            notice = notices.new(tenant, "question.opened", brief)
            linked = notice._replace(question=question.key, detail=question.detail)
            rows[notices.ADD].append(linked._asdict())


def _ending(posting: Posting) -> dict[str, Any]:
    row, brief = posting.row, json.loads(posting.row["brief"])
    stop = json.loads(row["state"]).get("stop")
    return {
        "run": row["id"],
        **{key: row[key] for key in ("name", "version", "outcome")},
        **{key: brief[key] for key in ("trigger", "error", "node", "meters")},
        "stop": stop and {key: stop.get(key) for key in ("meter", "limit", "spent", "scope")},
    }


def _count_failures(
    connection: sa.Connection, tenant: str, ended: list[Posting]
) -> list[dict[str, Any]]:
    """Returns the rows of the triggers that changed."""
    found = triggers.named(connection, tenant, {posting.trigger or "" for posting in ended})
    before = {name: trigger.to_row() for name, trigger in found.items()}
    for posting in ended:
        trigger = found.get(posting.trigger or "")
        # A run from before the trigger was last put says nothing of it as it is now.
        if trigger is None or posting.row["created"] < trigger.updated:
            continue
        if posting.row["outcome"] == "completed":
            trigger.failures = 0
        elif (stop := (ending := _ending(posting))["stop"]) is None:
            triggers.count_failure(connection, trigger, ending["error"])
        elif not stop["scope"]:  # a spent month or credit is not the trigger's fault
            triggers.count_failure(connection, trigger, f"the run met its limit on {stop['meter']}")
    return [row for name, trigger in found.items() if (row := trigger.to_row()) != before[name]]
