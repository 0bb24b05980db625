"""The API's answers, cut down to what an agent needs. Every byte takes room in its context."""

from datetime import UTC, datetime
from itertools import islice
from typing import Any, Final

from stageflow.wording import shorten

_PROBLEMS: Final = 20
_QUESTIONS: Final = 10
_ROOM: Final = 8_000
"""Characters, roughly, for each of a run's result, artifacts, variables and questions."""
_LEAST_ROOM: Final = 200
_CUT: Final = "..."


def of_problems(name: str, problems: list[dict[str, Any]]) -> dict[str, Any]:
    listed = [_some(problem, "message", "hint", "pointer") for problem in problems[:_PROBLEMS]]
    return _filled({name: listed, f"more_{name}": len(problems) - len(listed)})


def of_refusal(refusal: dict[str, Any]) -> dict[str, Any]:
    if problems := refusal.pop("problems"):  # `error` would say them all again
        return {"valid": False, **of_problems("errors", problems)}
    return refusal


def of_validation(found: dict[str, Any]) -> dict[str, Any]:
    brief = {"valid": found["valid"]}
    brief |= of_problems("errors", found["problems"]) | of_problems("warnings", found["warnings"])
    if not found["valid"]:
        return brief
    estimate, said = {}, list[dict[str, Any]]()
    for meter, bounds in found["estimate"]["meters"].items():
        if bounds["at_most"] != 0:
            cause = _some(bounds, "node", "reason")
            estimate[meter] = {"at_least": bounds["at_least"], "at_most": bounds["at_most"]}
            estimate[meter] |= _some(cause, "node") if cause in said else cause
            if (limit := found["limits"].get(meter)) is not None:
                estimate[meter]["limit"] = limit
            said.append(cause)
    return {"valid": True, "warnings": [], **brief, "estimate": estimate}


def of_run(state: dict[str, Any], with_vars: bool = False) -> dict[str, Any]:
    asked = state["requests"][:_QUESTIONS]
    questions = [_of_question(request, _ROOM // len(asked)) for request in asked]
    has_failed, due = state["status"] == "failed", state["due"]
    is_asleep = state["status"] == "waiting" and not asked
    return _filled(
        {
            "run_id": state["id"],
            "status": "sleeping" if is_asleep else state["outcome"] or state["status"],
            "error": state["error"] and shorten(state["error"], _ROOM),
            "node": None if state["outcome"] == "completed" else state["node"],
            "result": _cut(state["result"], _ROOM),
            "artifacts": _cut(state["artifacts"], _ROOM),
            "vars": _cut(state["vars"], _ROOM) if with_vars or has_failed else None,
            "questions": questions,
            "more_questions": len(state["requests"]) - len(questions),
            "wakes_at": due and datetime.fromtimestamp(due, UTC).isoformat(timespec="seconds"),
            "spent": {m: n for m, n in state["meters"].items() if not m.startswith("peak_")},
        }
    )


def _of_question(request: dict[str, Any], room: int) -> dict[str, Any]:
    """Each part is cut by itself, so that much to show hides nothing that an answer needs."""
    parts = _some(request, "prompt", "shown", "payload_schema")
    cut = {name: _cut(part, room // len(parts)) for name, part in parts.items()}
    return _some(request, "id", "input", "node") | (parts if _size(parts, room) <= room else cut)


def _some(fields: dict[str, Any], *names: str) -> dict[str, Any]:
    return _filled({name: fields.get(name) for name in names})


def _filled(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def _cut(value: Any, room: int) -> Any:
    """`value` if it fits, or else its beginnings, with a note wherever something is left out."""
    if _size(value, room) <= room:
        return value
    if isinstance(value, str):
        return f"{value[:room]}{_CUT} ({len(value):,} characters in all)"
    if not isinstance(value, list | dict):
        return value
    count = min(len(value), max(room // _LEAST_ROOM, 1))
    share, rest = max(room // count - 10, 0), f"({len(value) - count:,} more)"
    if not share:
        return _CUT
    if isinstance(value, list):
        return [_cut(item, share) for item in value[:count]] + [rest] * (count < len(value))
    kept = {shorten(key, share): _cut(item, share) for key, item in islice(value.items(), count)}
    return kept | {_CUT: rest} if count < len(value) else kept


def _size(value: Any, most: int) -> int:
    """About its length as JSON. It reads no further than it takes to pass `most`."""
    size, pending = 0, [value]
    while pending and size <= most:
        item = pending.pop()
        if not isinstance(item, list | dict):
            size += len(item) + 2 if isinstance(item, str) else len(str(item))
        elif (size := size + 2 + len(item)) <= most:
            pending += [*item, *item.values()] if isinstance(item, dict) else item
    return size
