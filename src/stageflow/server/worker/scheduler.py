"""Firing the schedules that are due. Every worker does it, and none minds a race.

The next tick of each is a column with an index, so an idle process holds and reads none of them.
"""

import asyncio
import random
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Final, TypeVar

from stageflow.server.db import triggers
from stageflow.server.db.database import is_outage, logger, retry_on_outage
from stageflow.server.errors import Refusal
from stageflow.server.host import Host
from stageflow.server.service import firing
from stageflow.server.service.accounts import TenantAccount
from stageflow.server.service.directory import TenantRecord
from stageflow.storage.database import Work

T = TypeVar("T")

LOOK_SECONDS = 0.5
_TENANTS_AT_ONCE: Final = 64


@dataclass
class _ForTenant:
    host: Host
    tenant: TenantRecord
    account: TenantAccount

    async def compute(self, work: Callable[[], T], size: int = 0) -> T:
        return await self.account.compute(work, size)

    async def query(self, work: Work[T]) -> T:
        return await self.account.query(work)

    async def write(self, work: Work[T]) -> T:
        return await self.account.write(work)


async def fire_schedules(host: Host) -> None:
    """Each tenant's in a task of its own and on its account, so that none waits for another's."""
    places, busy = asyncio.Semaphore(_TENANTS_AT_ONCE), set[str]()

    async def serve(tenant: str) -> None:
        try:
            while await _fire_some(host, tenant, places):
                pass
        except Exception as error:
            log = logger.warning if is_outage(error) else logger.exception
            log("cannot fire the schedules of tenant %r: %s", tenant, error)
        finally:
            busy.remove(tenant)

    async with asyncio.TaskGroup() as tasks:
        while True:
            look = partial(triggers.tenants_due, now=time.time())
            due, next_tick = await retry_on_outage(host.records.query, look)
            random.shuffle(due)  # so that workers share them out
            for tenant in due:
                if tenant not in busy:
                    busy.add(tenant)
                    tasks.create_task(serve(tenant))
            await asyncio.sleep(min(max(next_tick - time.time(), 0.01), LOOK_SECONDS))


async def _fire_some(host: Host, name: str, places: asyncio.Semaphore) -> bool:
    """Whether more may be due."""
    async with places:
        if host.directory.is_stale:
            await host.directory.refresh()
        tenant = host.directory.get(name)
        if tenant is None or not (tenant.is_active and tenant.plan.is_offered):
            return False
        account = host.accounts.of(name)
        with suppress(Refusal):  # it is past its share or just suspended, and they stay due
            fire = firing.fire_schedules(_ForTenant(host, tenant, account), time.time())
            return await account.metered(fire) == firing.TICKS_AT_ONCE
        return False
