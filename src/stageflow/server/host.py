"""What the API and the worker of one process share."""

import asyncio
from collections import Counter, OrderedDict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Final, Protocol

from stageflow.config import Config
from stageflow.exceptions import CheckpointError
from stageflow.server.commits.batch import Claim, Terms
from stageflow.server.commits.stream import CommitStream
from stageflow.server.db import notices, offers, workers
from stageflow.server.db.database import Records, is_outage, logger, retry_on_outage
from stageflow.server.errors import Refusal
from stageflow.server.figures import Figures
from stageflow.server.liveness import Lookout
from stageflow.server.plans import NO_PLAN, ServedPlan, served_plans, with_a_plan
from stageflow.server.queue import Queue
from stageflow.server.service.accounts import Accounts
from stageflow.server.service.directory import Directory, TenantRecord
from stageflow.server.service.links import Links
from stageflow.server.service.old_rows import price_old_rows
from stageflow.server.service.pipelines import SavedPipelines
from stageflow.server.service.secrets import TenantSecrets
from stageflow.server.signing import notice_signer
from stageflow.server.supervision import Heartbeat, Loops
from stageflow.server.watch import Watch

_TICK_SECONDS: Final = 0.05
_LOOK_SECONDS: Final = 0.5


class LocalWorker(Protocol):
    """The worker, as those below it know it."""

    def room(self) -> int: ...
    def begin(self, claim: Claim) -> None: ...
    def drop_all(self) -> None: ...


class Host:
    commits: CommitStream

    def __init__(self, config: Config) -> None:
        self.config = with_a_plan(config)
        config.load_stages()
        self.plans = served_plans(self.config)
        self.secrets = config.secrets()
        self.tenant_secrets = TenantSecrets(config)
        self.services = config.services()
        self.records = Records(config.database)
        notices.subscribe(self.records, config)
        self.notice_signer = config.notify and notice_signer(config.notify)
        self.links = Links()
        self.queue = Queue(self.records.database, self.plans)
        self.watch = Watch(self.records)
        self.directory = Directory(self.config, self.plans, self.records)
        self.accounts = Accounts(self.directory, self.records)
        self.pipelines = SavedPipelines()
        self.loops = Loops()
        self.heartbeat = Heartbeat(self.records, lambda: self.commits)
        self.worker: LocalWorker | None = None
        self.removed_plans: set[str] = set()
        """Those that tenants are on, and no process has offered for a while."""
        self.refusals = Counter[int]()
        """How many requests have been refused, by status."""
        self.figures_of_others: list[Figures] = []
        """Those of the other processes behind this one's port."""
        self.has_stuck_spare = False
        self.commands_sent = asyncio.Event()
        """Spares this process's own worker the wait for its next poll."""
        self.is_closing = False
        self.allowed_graphs: OrderedDict[tuple[str, ServedPlan], bool] = OrderedDict()
        """Whether a run's graph is valid on a plan, for the runs that were asked about last."""

    def terms(self, tenant: str) -> Terms:
        if (record := self.directory.get(tenant)) is None:
            return Terms(NO_PLAN, False)
        plan = record.plan
        if plan.name in self.removed_plans:  # they are taken only to be billed and failed
            return Terms(replace(plan, max_running=NO_PLAN.max_running), True, record.revision)
        return Terms(plan, plan.is_offered and record.is_active, record.revision)

    def room(self) -> int:
        return self.worker.room() if self.worker else 0

    def begin(self, claim: Claim) -> None:
        assert self.worker, "only a process with room takes a run"
        self.worker.begin(claim)

    def check_health(self) -> None:
        if failure := self.commits.outage or self.heartbeat.failure:
            raise CheckpointError(str(failure))
        if self.loops.is_failing:
            raise Refusal(503, "a background task keeps failing; see the server's log")
        if self.has_stuck_spare:
            raise Refusal(503, "one of the server's processes is stuck")

    def figures(self) -> Figures:
        shared = self.accounts.shared
        held = {each.tenant: each.memory.used for each in self.accounts.all() if each.memory.used}
        return Figures(dict(self.refusals), shared.stalled, max(shared.lags, default=0), held)

    def secrets_of(self, tenant: TenantRecord) -> dict[str, str]:
        """What the stages of a tenant's runs may read: the host's secrets, and its own."""
        return {**self.secrets, **self.tenant_secrets.of(tenant)}

    def prepare(self) -> None:
        """Create or migrate the tables. Blocks."""
        self.records.check_fit()
        self.records.database.open()
        self.records.database.read(self.tenant_secrets.check_keys)
        self.records.database.read(self.links.load_key)
        price_old_rows(self.config, self.directory, self.records)
        self.queue.migrate()

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        await asyncio.to_thread(self.prepare)
        await asyncio.to_thread(self.queue.open)
        try:
            await self._offer_plans()
            await self.directory.refresh()
            await self._join()
            loops = self.loops.running(
                self.watch.poll,
                self.directory.follow,
                self.accounts.shared.keep_time,
                self._keep_offering,
                self._keep_commits,
                self._replace_the_dead,
            )
            async with self.heartbeat.beating(), loops:
                try:
                    yield
                finally:
                    await self.commits.close()
        finally:
            self.queue.close()
            self.records.close()

    async def _join(self) -> None:
        commits = CommitStream(self.records, self.queue, self)
        await retry_on_outage(self.records.write, partial(workers.join, worker=commits.worker))
        self.commits = commits

    async def _keep_commits(self) -> None:
        while not self.commits.superseded.is_set():
            self.commits.tick()
            await asyncio.sleep(_TICK_SECONDS)
        logger.warning("worker %s was taken for dead, and joins again", self.commits.worker)
        if self.worker:
            self.worker.drop_all()
        await self._join()

    async def _replace_the_dead(self) -> None:
        """With a worker or without: a dead one's last spending is in no ledger until then."""
        lookout = Lookout(self.records)
        while True:
            try:
                # While this one cannot write, the others' silence says nothing of them.
                may_judge = not self.heartbeat.failure
                gone = await lookout.replace_the_dead(self.commits.worker, may_judge)
                for worker, tenants in gone.items():
                    for tenant in tenants:
                        self.commits.visit(tenant)
                    await asyncio.to_thread(self.queue.recover, worker)
            except Exception as error:
                if not is_outage(error):
                    raise
                logger.warning("cannot check on other workers: %s", error)
                lookout = Lookout(self.records)
            await asyncio.sleep(_LOOK_SECONDS)

    async def _offer_plans(self) -> None:
        await retry_on_outage(self.records.write, partial(offers.renew, plans=self.plans))

    async def _keep_offering(self) -> None:
        while True:
            await asyncio.sleep(offers.RENEW_SECONDS)
            await self._offer_plans()

    def begin_closing(self) -> None:
        """Tell the requests that wait on a run to give up, so that the process can end."""
        self.is_closing = True
        self.watch.ring_all()
