"""The store of one segment. A commit's journal entry, events, bill and holds are one page."""

from collections.abc import Callable
from functools import partial
from typing import Final

from stageflow.runtime.replay.store import (
    Commit,
    RunStatus,
    RunSummary,
    Store,
    Tail,
    taken,
    unknown,
)
from stageflow.server.commits.batch import Superseded
from stageflow.server.db import answers, pages
from stageflow.server.db.answers import StoredAnswer
from stageflow.server.db.commands import CommandReply
from stageflow.server.db.database import retry_on_outage
from stageflow.server.db.events import LogWriter
from stageflow.server.db.pages import JournalEntry, Page, Posting
from stageflow.server.host import Host
from stageflow.server.watch import LiveRun
from stageflow.server.worker.quota import RunShare
from stageflow.storage import log as journal

_MOST_UNPOSTED_BYTES: Final = 64_000


class SegmentStore(Store):
    """`refresh` brings the run's record up to date, and `on_charge` may end the run."""

    def __init__(
        self,
        host: Host,
        live: LiveRun,
        log: LogWriter,
        share: RunShare,
        refresh: Callable[[], None],
        on_charge: Callable[[], None],
    ) -> None:
        self.commits = host.commits
        self.must_post = False
        """Whether the next commit changes what only the run's row can say."""
        self.replies: dict[str, CommandReply | None] = {}
        """To commands. Each is stored with the commit that shows its effect."""
        self.answers: list[StoredAnswer] = []
        """Each is stored with the reply to its command."""
        self.had_commands = False
        self._most_bytes = host.terms(live.run.tenant).plan.max_journal_bytes
        self._host = host
        self._account = host.accounts.of(live.run.tenant)
        self._live = live
        self._run = live.run
        self._log = log
        self._share = share
        self._refresh = refresh
        self._on_charge = on_charge
        self._stored = live.run.footprint
        self._journal: list[JournalEntry] = []
        self._checkpoint: Commit | None = None
        self._entry_bytes: dict[int, int] = {}
        """By their places, for the first entry and those since the last checkpoint."""
        self._unposted: list[Page] = []
        self._unposted_bytes = 0
        self._is_open = self._is_closing = False

    @property
    def has_unposted_pages(self) -> bool:
        return bool(self._unposted)

    async def append(self, commit: Commit) -> None:
        state = self._run.state
        self._share.settle(commit)
        self._journal.append(JournalEntry(commit.sequence, commit.data))
        if commit.checkpoint:
            self._checkpoint, self.must_post = commit, True
            state.journal_bytes = self._entry_bytes[0]
            state.spared_bytes += sum(self._entry_bytes.get(place, 0) for place in commit.spared)
        self._entry_bytes[commit.sequence] = len(commit.data)
        state.journal_bytes += len(commit.data)
        # Up to the first that has a status, commits only claim the run, which is ours already.
        # They ride with the next, which has the events of the answers that they hold.
        if not self._is_open:
            self._is_open, state.journal_status = commit.summary is not None, "running"
            return
        # A last commit waits for `close`: were it stored alone, a crash before the result was
        # would leave a run that can neither go on nor say how it ended. So does any that a late
        # `flush` adds, or two writes would be on their way at once.
        if commit.summary and commit.summary.status != "running":
            self._is_closing, state.journal_status = True, commit.summary.status
        if self._is_closing:
            return
        try:
            await self._store()
        except Superseded:
            raise taken(commit) from None

    async def _store(self) -> None:
        if self.must_post or self.replies or self._run.state.journal_bytes > self._most_bytes:
            self._refresh()
            return await self.post()
        page = self._cut()
        self._unposted_bytes += page.size
        if self._unposted_bytes > _MOST_UNPOSTED_BYTES:
            self._refresh()
            return await self.post()
        await self.commits.log(self._run.tenant, page)
        self._live.add(page)
        self._host.watch.ring_page(page.run_id)
        return None

    async def post(self) -> None:
        """Store the run as it stands, and all its pages, in the tables."""
        run, live = self._run, self._live
        self._cut()
        posted, self._unposted, self._unposted_bytes = self._unposted, [], 0
        answered, self.answers = [answers.next_row(run, answer) for answer in self.answers], []
        posting = Posting(run, self._stored, posted)
        posting.answers = answered
        posting.checkpoint, self._checkpoint = self._checkpoint, None
        posting.replies, self.replies = self.replies, {}
        posting.withdraws_commands = self.had_commands and run.worker is None
        self.must_post = False
        try:
            await self._account.store(partial(self.commits.post, posting), posting.size)
        except Exception:
            self._unposted = posted  # the bill is still owed
            raise
        self._stored, self._share.stored_log_bytes = posting.footprint, posted[-1].log_bytes
        for page in posted:
            live.add(page)
        live.forget_posted()
        live.is_closed = run.worker is None
        self._host.watch.ring(run.id)

    def discard_journal(self) -> None:
        """Keep only the bill and the log of what could not be stored."""
        self._journal, self._checkpoint = [], None
        for page in self._unposted:
            page.journal = []

    def _cut(self) -> Page:
        page = pages.cut(self._run, self._log, self._journal, self._share.cut())
        self._journal = []
        self._unposted.append(page)
        return page

    def charged(self, run_id: str) -> None:
        self._on_charge()

    async def read(self, run_id: str) -> list[str]:
        return await retry_on_outage(self._host.records.query, partial(journal.read, run_id=run_id))

    async def read_tail(self, run_id: str) -> Tail:
        read = partial(journal.read_tail, run_id=run_id)
        if (tail := await retry_on_outage(self._host.records.query, read)) is None:
            raise unknown(run_id)
        self._entry_bytes = {
            0: len(tail.first),
            **dict(enumerate(map(len, tail.entries), tail.start)),
        }
        return tail

    async def runs(
        self, status: RunStatus | None = None, limit: int | None = None
    ) -> list[RunSummary]:
        return await self._host.records.runs(status, limit)

    async def delete(self, run_id: str) -> None:
        await self._host.records.delete(run_id)
