"""What fires a trigger from outside: a webhook, or an event from the host."""

import json
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import partial
from hashlib import sha256
from typing import Any

import sqlalchemy as sa
from standardwebhooks.webhooks import WebhookVerificationError

from stageflow import cel
from stageflow.exceptions import BudgetExceeded, ExpressionError
from stageflow.server.db import triggers
from stageflow.server.db.runs import Idempotency
from stageflow.server.db.triggers import Trigger
from stageflow.server.errors import Refusal, describe, not_found
from stageflow.server.service import firing
from stageflow.server.service.firing import PendingFiring
from stageflow.server.service.runs import ForTenant
from stageflow.server.signing import signer
from stageflow.values import freeze, type_name


async def webhook(
    call: ForTenant, hook: str, headers: Mapping[str, str], body: bytes, parse: Callable[[], Any]
) -> str:
    """Returns the run's id. `parse` gives the body's data, and is not called for a forgery."""
    # The signed one first, or a request that was overheard could be played again.
    key = headers.get("webhook-id") or headers.get("idempotency-key")
    # A sender's retry may differ from its first try, so the body is not compared.
    once = Idempotency(_digest([call.tenant.id, "webhook", hook, key]), "") if key else None

    def find(connection: sa.Connection) -> tuple[Trigger | None, list[str]]:
        trigger = triggers.of_hook(connection, call.tenant.id, hook)
        return trigger, firing.earlier_runs(connection, once)

    (trigger, earlier), now = await call.query(find), time.time()
    if trigger is None:
        call.host.links.note_dead(hook)
        raise not_found("link")
    try:
        if secret := trigger.on["webhook"].get("secret"):
            await call.compute(partial(_verify, call, secret, headers, body))
        if earlier:
            return earlier[0]
        if not trigger.enabled:
            raise Refusal(409, "this trigger is switched off")
        attempt = await firing.attempt(call, trigger, now, await call.compute(parse))
    except Refusal as refusal:
        attempt, once = PendingFiring(trigger, now, refusal), None  # a forgery is told of no run
    (outcome,) = await firing.fire(call, [attempt], once)
    if isinstance(outcome, str):
        return outcome
    if attempt.is_failure:  # the cause quotes the graph, which is not for a stranger to read
        raise Refusal(409, "this trigger cannot start its pipeline; its firings say why")
    raise outcome


async def event(call: ForTenant, type: str, data: Any, key: str | None) -> list[str]:
    """Returns the ids of the runs."""
    tenant, once = call.tenant.id, None
    data = await call.compute(partial(_frozen, data))
    if key is not None:
        request_hash = await call.compute(partial(_digest, [type, data]))
        once = Idempotency(_digest([tenant, "event", key]), request_hash)
    earlier, listening = await call.query(
        lambda c: (firing.earlier_runs(c, once), triggers.of_event(c, tenant, type))
    )
    if earlier:
        return earlier
    attempts: list[PendingFiring] = []
    now, held = time.time(), 0
    try:
        for trigger in listening:
            try:
                is_met = await call.compute(partial(_is_met, call, trigger, data))
            except (ExpressionError, BudgetExceeded) as error:
                attempts.append(
                    PendingFiring(trigger, now, Refusal(400, f"when: {describe(error)}"))
                )
                continue
            if is_met:
                attempts.append(attempt := await firing.attempt(call, trigger, now, data))
                if not isinstance(attempt.outcome, Refusal):  # each run has a copy of the data
                    size = sum(map(len, attempt.outcome.source))
                    await call.account.take_memory(size, may_refuse=True)
                    held += size
        outcomes = await firing.fire(call, attempts, once) if attempts else ()
    finally:
        call.account.memory.give_back(held)
    return sorted(outcome for outcome in outcomes if isinstance(outcome, str))


def _verify(call: ForTenant, name: str, headers: Mapping[str, str], body: bytes) -> None:
    if (secret := call.host.tenant_secrets.of(call.tenant).get(name)) is None:
        raise Refusal(409, f"the signature cannot be checked: the secret {name} is not set")
    if (verifier := signer(secret)) is None:
        raise Refusal(409, f"the signature cannot be checked: {name} is no whsec_ key")
    try:
        verifier.verify(body, dict(headers), json_parse=False)
    except WebhookVerificationError as error:
        cause = str(error).lower()
        raise Refusal(
            401, f"the request is not signed as Standard Webhooks says: {cause}"
        ) from None


def _is_met(call: ForTenant, trigger: Trigger, data: Any) -> bool:
    if (source := trigger.on.get("when")) is None:
        return True
    allowance = cel.Allowance(call.tenant.plan.policy.limits.gauges["expression_cost"])
    verdict = cel.compile(source).evaluate({"data": data, cel.NOW: datetime.now(UTC)}, allowance)
    if not isinstance(verdict, bool):
        raise ExpressionError(f"it must give a bool, and gave {type_name(verdict)}")
    return verdict


def _frozen(data: Any) -> Any:
    try:
        return freeze({"data": data})["data"]  # one level down, as a run holds it
    except ValueError as error:
        raise Refusal(400, f"data: {error}") from None


def _digest(value: Any) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
