"""Stand-ins for a CRM and a model, so that the example runs offline. Neither is the real thing."""

import json
from collections import defaultdict
from typing import Annotated, Any

from fastapi import Body, Depends, FastAPI, Header, HTTPException, Response

app = FastAPI(openapi_url=None)

Json = Annotated[dict[str, Any], Body()]
RequestId = Annotated[str, Header(alias="Idempotency-Key")]

# The stand-in CRM. Each key that starts with "crm-" opens an account, which is kept in memory.

accounts: defaultdict[str, dict[str, Any]] = defaultdict(lambda: {"leads": {}, "notes": {}})


async def open_account(x_api_key: Annotated[str, Header()]) -> dict[str, Any]:
    if not x_api_key.startswith("crm-"):
        raise HTTPException(401, "the stand-in CRM takes any key that starts with crm-")
    return accounts[x_api_key]


Account = Annotated[dict[str, Any], Depends(open_account)]


@app.post("/crm/leads")
async def add_lead(account: Account, request_id: RequestId, lead: Json) -> None:
    account["leads"][request_id] = lead


@app.get("/crm/leads")
async def list_leads(account: Account, min_score: int) -> list[Any]:
    leads = [lead for lead in account["leads"].values() if lead["score"] >= min_score]
    return sorted(leads, key=lambda lead: -lead["score"])[:20]


@app.post("/crm/notes")
async def add_note(account: Account, request_id: RequestId, note: Json) -> None:
    account["notes"][request_id] = note["text"]


@app.get("/crm/accounts/{key}")
async def show_account(key: str) -> dict[str, list[Any]]:
    return {kind: list(items.values()) for kind, items in (await open_account(key)).items()}


# The stand-in model. It speaks OpenAI's protocol and follows a script: it understands nothing.

BUYING_WORDS = ("budget", "seats", "demo", "contract")


@app.post("/model/chat/completions")
async def complete(request: Json) -> Response:
    messages = request["messages"]
    delta = assist(messages) if request.get("tools") else score(messages[-1]["content"])
    finish_reason = "tool_calls" if "tool_calls" in delta else "stop"
    chunk = {
        "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": tokens(messages), "completion_tokens": tokens(delta)},
    }
    body = f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
    return Response(body, media_type="text/event-stream")


def score(message: str) -> dict[str, Any]:
    found = [word for word in BUYING_WORDS if word in message.lower()]
    reason = f"Stand-in model: it mentions {', '.join(found) or 'no buying word'}."
    return {"content": json.dumps({"score": 20 + 20 * len(found), "reason": reason})}


def assist(messages: list[Any]) -> dict[str, Any]:
    """Lists the leads, leaves a note about the best, and says so."""
    results = [json.loads(each["content"]) for each in messages if each["role"] == "tool"]
    match results:
        case []:
            return tool_call("list_leads")
        case [*_, {"error": error}]:
            return {"content": f"Stand-in model: a tool failed: {error}"}
        case [{"leads": [best, *_]}]:
            return tool_call("add_note", text=f"Call {best['name']} first.")
        case [_]:
            return {"content": "Stand-in model: there is nobody to call."}
    return {"content": "Stand-in model: I left a note for the team."}


def tool_call(name: str, **arguments: str) -> dict[str, Any]:
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"index": 0, "id": name, "type": "function", "function": function}]}


def tokens(value: Any) -> int:
    return len(json.dumps(value)) // 4
