"""What the API and the worker of one process share."""

import asyncio
from collections import Counter, OrderedDict
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from stageflow.config import Config
from stageflow.server.db import offers
from stageflow.server.db.database import Records, logger, patiently
from stageflow.server.db.runs import Run
from stageflow.server.plans import ServedPlan, served_plans, with_a_plan, withdrawn_plan
from stageflow.server.queue import Queue
from stageflow.server.service.accounts import Accounts
from stageflow.server.service.directory import Directory, TenantRecord
from stageflow.server.service.pipelines import SavedPipelines
from stageflow.server.service.secrets import TenantSecrets
from stageflow.server.watch import Watch


class Host:
    def __init__(self, config: Config) -> None:
        self.config = with_a_plan(config)
        config.load_stages()
        self.plans = served_plans(self.config)
        self.secrets = config.secrets()
        self.tenant_secrets = TenantSecrets(config)
        self.services = config.services()
        self.records = Records(config.database)
        self.queue = Queue(self.records.database, self.plans)
        self.watch = Watch(self.records)
        self.directory = Directory(self.config, self.plans, self.records)
        self.accounts = Accounts(self.directory, self.records)
        self.pipelines = SavedPipelines()
        self.refusals = Counter[int]()
        """How many requests have been refused, by status."""
        self.commands_sent = asyncio.Event()
        """Spares this process's own worker the wait for its next poll."""
        self.is_closing = False
        self.allowed_graphs: OrderedDict[tuple[str, ServedPlan], bool] = OrderedDict()
        """Whether a run's graph is valid on a plan, for the runs that were asked about last."""

    def plan_of(self, run: Run) -> ServedPlan:
        tenant = self.directory.get(run.tenant)
        if tenant and tenant.plan.name == run.plan:
            return tenant.plan
        return self.plans.get(run.plan) or withdrawn_plan(run.plan)

    def secrets_of(self, tenant: TenantRecord) -> dict[str, str]:
        """What the stages of a tenant's runs may read: the host's secrets, and its own."""
        return {**self.secrets, **self.tenant_secrets.of(tenant)}

    def prepare(self) -> None:
        """Create or migrate the tables. Blocks."""
        self.records.database.open()
        self.records.database.read(self.tenant_secrets.check_keys)

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        await asyncio.to_thread(self.prepare)
        await asyncio.to_thread(self.queue.open)
        try:
            await self._offer_plans()
            await self.directory.refresh()
            loops = (self.directory.follow(), self.accounts.shared.measure_lag())
            async with background(self.watch.poll(), self._keep_offering(), *loops):
                yield
        finally:
            self.queue.close()
            self.records.close()

    async def _offer_plans(self) -> None:
        await patiently(self.records.write, partial(offers.renew, plans=self.plans))

    async def _keep_offering(self) -> None:
        while True:
            await asyncio.sleep(offers.RENEW_SECONDS)
            await self._offer_plans()

    def begin_closing(self) -> None:
        """Tell the requests that wait on a run to give up, so that the process can end."""
        self.is_closing = True
        self.watch.ring_all()


@asynccontextmanager
async def background(*loops: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Keep `loops` running for the length of the block."""
    tasks = [asyncio.create_task(loop) for loop in loops]
    for task in tasks:
        task.add_done_callback(_report)
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


def _report(task: asyncio.Task[None]) -> None:
    if not task.cancelled() and (error := task.exception()):
        logger.error("a background task failed", exc_info=error)
