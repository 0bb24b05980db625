"""Giving a tenant credit, and taking it back."""

import asyncio
import time
from decimal import Decimal
from functools import partial
from typing import Annotated, Any, Final

import sqlalchemy as sa
from msgspec import Meta, Struct

from stageflow.metering.meters import COST
from stageflow.metering.prices import money_text, read_money, scaled, scaled_text
from stageflow.server.db import audit, credits, ledger
from stageflow.server.db.changes import Changes
from stageflow.server.db.credits import Credit
from stageflow.server.db.database import Records
from stageflow.server.db.loads import Load, total_of
from stageflow.server.errors import Refusal
from stageflow.server.liveness import Lookout
from stageflow.server.service.directory import Directory
from stageflow.server.service.tenants import existing
from stageflow.storage.statements import insert

ADJUSTMENT: Final = "adjustment"
MAX_KEY: Final = 200
MAX_NOTE: Final = 500
_PATIENCE_SECONDS: Final = 5.0
"""Workers set aside more than their stages hold, and give it back within this."""


class CreditBody(Struct, forbid_unknown_fields=True):
    amount: Annotated[str, Meta(description="A decimal. Negative takes back", examples=["25.00"])]
    note: Annotated[str, Meta(max_length=MAX_NOTE)] | None = None


class _SetAside(Refusal):
    """Only what workers have leased, and may not need, is in the way."""


async def give(
    records: Records, directory: Directory, actor: str, tenant: str, key: str, body: CreditBody
) -> str | None:
    """The balance after it, or `None` if it was an adjustment to the month's bill."""
    try:
        amount = read_money("amount", body.amount, signed=True)
    except ValueError as error:
        raise Refusal(400, str(error)) from None
    if not amount:
        raise Refusal(400, "amount: must not be zero")
    if not 0 < len(key) <= MAX_KEY or not key.isprintable():
        raise Refusal(400, f"the idempotency key must be 1 to {MAX_KEY} printable characters")
    if body.note is not None and (len(body.note) > MAX_NOTE or not _is_text(body.note)):
        raise Refusal(400, f"note: must be text of at most {MAX_NOTE} characters, without NUL")
    give_up, lookout = time.monotonic() + _PATIENCE_SECONDS, Lookout(records)
    while True:
        try:
            work = partial(_give, directory, actor, tenant, key, amount, body.note)
            return await records.transaction(work)
        except _SetAside:
            if time.monotonic() > give_up:
                raise
        await lookout.replace_the_dead()  # a command may be the only process there is
        await asyncio.sleep(0.1)


def _is_text(note: str) -> bool:
    return ledger.storable(note) == note


def _give(
    directory: Directory,
    actor: str,
    tenant: str,
    key: str,
    amount: Decimal,
    note: str | None,
    connection: sa.Connection,
) -> str | None:
    changes, text, now = Changes(connection, [tenant]), money_text(amount), time.time()
    plan = directory.plan_in_force(existing(connection, tenant))  # now no deletion can pass this
    if (earlier := credits.find(connection, tenant, key)) is not None:
        if (earlier.amount, earlier.note) != (text, note):
            raise Refusal(409, "this idempotency key was used with another amount or note")
        return earlier.balance
    if not plan.is_offered:
        raise Refusal(409, f"the tenant's plan {plan.name!r} is not offered; move it first")
    if plan.prepaid:
        credit = Credit(tenant, key, text, note, now, _top_up(changes.loads[tenant], amount), None)
    else:
        credit = Credit(tenant, key, text, note, now, None, ledger.month_of(now))
        entry = ledger.LedgerEntry(
            tenant, "", None, None, None, ADJUSTMENT, 1, True, now, note=note
        )
        entry.price = entry.cost = money_text(amount.copy_negate())
        insert(connection, ledger.additions([entry]))
    credits.add(connection, credit)
    details: dict[str, Any] = {"amount": text, "balance": credit.balance, "note": note}
    audit.record(connection, actor, "credit.given", tenant, **details)
    changes.write()
    return credit.balance


def _top_up(load: Load, amount: Decimal) -> str:
    balance = scaled(load.credit)
    after = balance + scaled(amount)
    if amount > 0:
        load.last_top_up = money_text(amount)
    elif after < (leased := total_of(load.leases, COST)):
        is_soon_free = after >= total_of(load.held, COST)
        free = scaled_text(max(balance - leased, 0))
        reason = f"amount: at most {free} can be taken back now, of a balance of {load.credit}"
        raise (_SetAside if is_soon_free else Refusal)(409, reason)
    load.credit = scaled_text(after)
    return load.credit
