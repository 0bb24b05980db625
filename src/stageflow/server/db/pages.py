"""What a working run stores, and its two forms.

Each commit of a run is a *page*. A worker puts the pages of one moment, of all its runs, in one
row of its commit log: that is all that a stage waits for. Later it *posts* a run's pages together,
to the tables that everyone reads. If it dies first, whoever takes over posts them from its log.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Final, cast

import msgspec
from msgspec import Struct

from stageflow.metering.meters import exact, plain_number
from stageflow.runtime.replay.store import Commit, RunStatus, RunSummary
from stageflow.server.db import events
from stageflow.server.db.commands import CommandReply
from stageflow.server.db.ledger import LedgerEntry
from stageflow.server.db.runs import Footprint, RunRecord

Row = dict[str, Any]


class JournalEntry(Struct, array_like=True, gc=False):
    sequence: int
    data: str


class Page(Struct, array_like=True):
    run_id: str
    revision: int
    events: int
    log_bytes: int
    holds: dict[str, int | float | str]
    """With the three before it, as the run stands after this page."""
    lines: str
    values: dict[str, str]
    journal: list[JournalEntry]
    entries: list[LedgerEntry]
    size: int


encode: Final = msgspec.msgpack.Encoder().encode
decode: Final = msgspec.msgpack.Decoder(list[Page]).decode


def cut(
    run: RunRecord, log: events.LogWriter, journal: list[JournalEntry], entries: list[LedgerEntry]
) -> Page:
    """A page of these, and of all that `log` has been given since the last."""
    state, (lines, values) = run.state, log.cut()
    run.revision += 1
    size = len(lines) + sum([len(entry.data) for entry in journal]) + sum(map(len, values.values()))
    standing = run.id, run.revision, run.events, state.log_bytes, state.holds
    return Page(*standing, lines, values, journal, entries, size)


def catch_up(run: RunRecord, page: Page) -> None:
    """Bring a run that was read from its row to where its worker had it after `page`."""
    state = run.state
    run.revision, run.events = page.revision, page.events
    state.log_bytes, state.holds = page.log_bytes, page.holds
    state.journal_bytes += sum(len(entry.data) for entry in page.journal)
    for entry in page.entries:
        if entry.stage is None:
            billed = exact(state.billed.get(entry.meter, 0)) + exact(entry.amount)
            state.billed[entry.meter] = total = plain_number(billed)
            # A worker that lets the run go without restoring it bills up to these.
            run.brief.meters[entry.meter] = max(run.brief.meters.get(entry.meter, 0), total)


class Posting:
    """The rows that bring a run up to date. They share nothing that changes with the run.

    `was` is the footprint of the row that is replaced, if there is one.
    """

    def __init__(self, run: RunRecord, was: Footprint | None, pages: Sequence[Page] = ()) -> None:
        self.was = was
        self.entries = [entry for page in pages for entry in page.entries]
        self.values = [
            {"run_id": run.id, "hash": slot, "data": data}
            for page in pages
            for slot, data in page.values.items()
        ]
        text = "\n".join([page.lines for page in pages if page.lines])
        packed = events.pack(text) if text else b""
        self.lines = [{"run_id": run.id, "last": run.events - 1, "lines": packed}] if text else []
        run.state.kept_bytes += len(packed) + sum(len(row["data"]) for row in self.values)

        journal = [entry for page in pages for entry in page.journal]
        has_journal = bool(run.state.journal_bytes)
        self.journal = (
            [Commit(run.id, e.sequence, e.data, None) for e in journal] if has_journal else []
        )
        self.summary = _summary(run) if has_journal else None
        self.drops_journal = not has_journal and run.has_ended
        if journal and journal[0].sequence == 0:
            self.drops_journal = False  # none of it has reached the tables
        self.checkpoint: Commit | None = None
        self.replies: Mapping[str, CommandReply | None] = {}
        self.answers: Sequence[Row] = ()
        self.withdraws_commands = False
        self.holds = {} if run.worker else dict(run.state.holds)
        self.row = run.next_row()
        self.footprint = run.footprint
        self.requests, self.trigger = tuple(run.state.requests), run.brief.trigger
        self.size = len(packed) + sum(page.size for page in pages) + len(self.row["state"])


def _summary(run: RunRecord) -> RunSummary:
    """For `stageflow runs`."""
    status = cast(RunStatus, run.outcome or "running")
    asked = run.state.requests[0] if status == "waiting" and run.state.requests else None
    node, kind = (asked.node, asked.input) if asked else (None, None)
    deadline = run.deadline if status == "waiting" else None
    return RunSummary(run.id, status, dict(run.brief.meters), node, kind, deadline, run.updated)
