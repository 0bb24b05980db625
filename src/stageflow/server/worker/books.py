"""The store of one stretch. Journal, events, state, ledger and holds change in one transaction."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import sqlalchemy as sa

from stageflow.metering.meters import BUILTIN_COUNTERS
from stageflow.runtime.replay.store import Commit, RunStatus, RunSummary, Store, taken
from stageflow.server.db import commands, events, ledger
from stageflow.server.db.database import patiently
from stageflow.server.db.events import Batch, LogWriter
from stageflow.server.db.ledger import Entry, Hold
from stageflow.server.db.runs import Run, Superseded, next_revision, store
from stageflow.server.host import Host
from stageflow.server.worker.quota import Quota
from stageflow.storage import log as journal
from stageflow.storage.statements import insert


@dataclass
class _Page:
    """One run's part of a transaction, cut on the event loop and written on a thread."""

    run_id: str
    change: dict[str, Any]
    commits: list[Commit] | None
    """`None` once the run can never go on, and needs no journal."""
    events: Batch
    entries: list[Entry]
    released: list[Hold]
    ended_claims: int | None
    """Holds of claims before this one are released."""
    replies: dict[str, commands.Reply]
    wants_balance: bool

    def write_own_rows(self, connection: sa.Connection) -> None:
        if self.commits is None:
            journal.delete(connection, self.run_id)
        for commit in self.commits or ():
            if not journal.append(connection, commit):
                raise Superseded(self.run_id)
        commands.reply(connection, self.run_id, self.replies)
        if self.ended_claims:
            ledger.release_before(connection, self.run_id, self.ended_claims)


def _write_pages(
    connection: sa.Connection, tenant: str, pages: list[_Page]
) -> list[ledger.Balance | None]:
    if store(connection, *(page.change for page in pages)):
        for page in pages:
            page.write_own_rows(connection)
        _withdraw_commands(connection, [page for page in pages if page.change["worker"] is None])
        ledger.release(connection, [hold for page in pages for hold in page.released])
        logged = events.additions([page.events for page in pages])
        billed = ledger.additions(tenant, ((p.run_id, e) for p in pages for e in p.entries))
        # Last, because the ledger locks rows that all of the tenant's runs write.
        insert(connection, {**logged, **billed})
    is_wanted = any(page.wants_balance for page in pages)
    balance = ledger.balance(connection, tenant) if is_wanted else None
    return [balance if page.wants_balance else None for page in pages]


def _withdraw_commands(connection: sa.Connection, last_pages: list[_Page]) -> None:
    handed_over = [page.run_id for page in last_pages if page.change["status"] == "running"]
    closed = [page.run_id for page in last_pages if page.change["status"] != "running"]
    commands.withdraw_open(connection, handed_over, keep_answers=True)
    commands.withdraw_open(connection, closed)


class Books(Store):
    """`refresh` brings the run's record up to date; `check_month` may end the run."""

    def __init__(
        self,
        host: Host,
        run: Run,
        log: LogWriter,
        quota: Quota,
        refresh: Callable[[], None],
        check_month: Callable[[], None],
    ) -> None:
        self._host = host
        self._run = run
        self._log = log
        self._quota = quota
        self._refresh = refresh
        self._check_month = check_month
        self._commits: list[Commit] = []
        self._has_written = False
        self.replies: dict[str, commands.Reply] = {}
        """To commands. Each is stored with the commit that shows its effect."""

    async def append(self, commit: Commit) -> None:
        self._commits.append(commit)
        self._run.state.has_journal = True
        self._run.state.journal_bytes += len(commit.data)
        # The first commit only claims the run, which is ours already, so it rides with the next.
        # A last commit waits for `close`: were it stored alone, a crash before the result was
        # would leave a run that can neither go on nor say how it ended. So does any that a late
        # `flush` adds, or two writes would be on their way at once.
        is_closing = any(c.summary and c.summary.status != "running" for c in self._commits)
        if commit.sequence and not is_closing:
            self._refresh()
            page = self._cut([])
            try:
                await self._write(page)
            except Superseded:
                raise taken(commit) from None

    async def close(self) -> None:
        """Store the end of the stretch, with a row in the ledger for each built-in counter."""
        meters, billed = self._run.brief.meters, self._run.state.billed
        moved = {m: meters[m] - billed.get(m, 0) for m in sorted(BUILTIN_COUNTERS) if m in meters}
        page = self._cut([Entry(None, None, m, n, True) for m, n in moved.items() if n])
        if self._quota.monthly or self._run.claim > 1:
            page.ended_claims = self._run.claim + 1
        await self._write(page)

    async def admit(self, run_id: str, path: str, amounts: Mapping[str, float]) -> None:
        await self._quota.hold(path, amounts)

    def charged(self, run_id: str) -> None:
        self._check_month()

    async def read(self, run_id: str) -> list[str]:
        return await patiently(self._host.records.query, lambda c: journal.read(c, run_id))

    async def runs(
        self, status: RunStatus | None = None, limit: int | None = None
    ) -> list[RunSummary]:
        return await self._host.records.runs(status, limit)

    async def delete(self, run_id: str) -> None:
        await self._host.records.delete(run_id)

    def _cut(self, entries: list[Entry]) -> _Page:
        run, billed = self._run, self._run.state.billed
        commits, self._commits = self._commits, []
        replies, self.replies = self.replies, {}
        is_unwritten = bool(commits) and commits[0].sequence == 0
        entries += (Entry(*settled) for commit in commits for settled in commit.settlements)
        for entry in entries:
            billed[entry.meter] = billed.get(entry.meter, 0) + entry.amount
        return _Page(
            run.id,
            next_revision(run),
            commits if run.state.has_journal else [] if is_unwritten else None,
            self._log.cut(),
            entries,
            self._quota.ended(path for commit in commits for path in commit.released),
            # Until the attempts lost in a crash settle, only their holds keep their room.
            run.claim if run.state.crashes and entries else None,
            replies,
            bool(entries and self._quota.monthly and run.worker),
        )

    async def _write(self, page: _Page) -> None:
        run, billed = self._run, dict(self._run.state.billed)
        write = partial(self._host.records.batched_writes.do, _write_pages, run.tenant)
        self._host.accounts.of(run.tenant).serving()
        balance = await patiently(write, page)
        # Mere progress is left to the watch's poll, or every stream would read after every stage.
        if page.replies or run.state.held or run.worker is None or not self._has_written:
            self._host.watch.ring(run.id)
        self._has_written = True
        if balance:
            self._quota.learn(balance.spent, billed)
            self._check_month()
