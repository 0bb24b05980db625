"""The one way to change runs: under their tenants' locks, keeping each tenant's load right."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from stageflow.server.db import answers, commands, effects, ledger, loads, runs, tables, thresholds
from stageflow.server.db.billing import Bill
from stageflow.server.db.pages import Page, Posting
from stageflow.server.db.runs import Footprint, Idempotency, RunRecord, Source
from stageflow.storage import log as journal
from stageflow.storage.statements import Insert, Statement, among_ids, insert, replacing

_PUT_RUNS = replacing(tables.runs, but=("tenant", "created", "name", "version"))
_PUT_LOADS = replacing(tables.loads)
_ADD_SOURCES = Insert(tables.sources)
_ADD_LINES = Insert(tables.events)
_ADD_VALUES = Insert(tables.values, "ON CONFLICT DO NOTHING")
_DELETE = Statement(tables.runs.delete().where(among_ids(tables.runs.c.id)))


class Changes:
    """Gathers changes to the runs of some tenants, which stay locked until the transaction ends."""

    def __init__(self, connection: sa.Connection, tenants: Collection[str]) -> None:
        self.connection = connection
        self.loads = loads.lock(connection, tenants)
        self.bill = Bill()
        """For the ledger, and not yet in it."""
        self._credit = {tenant: load.credit for tenant, load in self.loads.items()}
        self.surprises: Collection[tuple[str, str]] = ()
        self._stored: dict[str, Footprint] = {}
        self._postings: list[Posting] = []
        self._added: defaultdict[Insert, list[dict[str, Any]]] = defaultdict(list)

    def read(self, run_id: str) -> RunRecord | None:
        """A run of one of these tenants."""
        run = runs.read(self.connection, run_id)
        return self.track(run) if run and run.tenant in self.loads else None

    def track(self, run: RunRecord) -> RunRecord:
        """Note a run as it was read under the lock, so that it can be saved."""
        self._stored[run.id] = run.footprint
        return run

    def add(self, run: RunRecord, source: Source, once: Idempotency | None) -> None:
        key, request_hash = once or (None, None)
        run.state.kept_bytes = len(source.pipeline) + len(source.vars)
        self.save(run)
        keyed = {"run_id": run.id, "idempotency_key": key, "request_hash": request_hash}
        self.insert(_ADD_SOURCES, keyed | source._asdict())

    def insert(self, statement: Insert, row: dict[str, Any]) -> None:
        """Add a row to any table, with no statement of its own."""
        self._added[statement].append(row)

    def save(self, run: RunRecord, pages: Sequence[Page] = ()) -> Posting:
        """Once for a run, between two calls of `write`."""
        self.post(posting := Posting(run, self._stored.get(run.id), pages))
        self._stored[run.id] = posting.footprint
        return posting

    def post(self, posting: Posting) -> None:
        load = self.loads[posting.row["tenant"]]
        if posting.was:
            load.count(posting.was, -1)
        load.count(posting.footprint)
        # Until the attempts that a crash cut off are billed, this alone keeps their room.
        if posting.holds or posting.row["id"] in load.leases:
            load.set_aside(posting.row["id"], posting.holds, posting.holds)
        self._postings.append(posting)
        self.bill.add(posting.entries, load)

    def delete(self, records: Sequence[RunRecord]) -> None:
        """Forget runs that have no worker, all but their rows in the ledger."""
        for run in records:
            self.loads[run.tenant].count(run.footprint, -1)
            self.loads[run.tenant].set_aside(run.id, {}, {})
            journal.delete(self.connection, run.id)
        if records:
            _DELETE.execute(self.connection, [run.id for run in records])

    def write(self) -> None:
        connection, postings = self.connection, self._postings
        rows = {
            _PUT_RUNS: [posting.row for posting in postings],
            _ADD_LINES: [row for posting in postings for row in posting.lines],
            _ADD_VALUES: [row for posting in postings for row in posting.values],
            answers.ADD: [row for posting in postings for row in posting.answers],
            journal.PUT_SUMMARIES: [journal.summary_row(p.summary) for p in postings if p.summary],
            journal.ADD_ENTRIES: [journal.entry_row(c) for p in postings for c in p.journal],
            _PUT_LOADS: [load.to_row() for load in self.loads.values()],
            **self._added,
            **ledger.additions(self.bill.entries, self.surprises),
            **self.bill.new_sums(connection),
        }
        insert(connection, rows)
        for tenant, load in self.loads.items():
            thresholds.check_credit(connection, load, self._credit[tenant])
            self._credit[tenant] = load.credit
        effects.write(connection, postings)
        for posting in postings:
            run_id = posting.row["id"]
            if posting.drops_journal:
                journal.delete(connection, run_id)
            elif posting.checkpoint:
                journal.empty_replaced(connection, posting.checkpoint)
            commands.reply(connection, run_id, posting.replies)
            if posting.withdraws_commands:
                is_queued = posting.footprint.phase == "queued"
                commands.withdraw_open(connection, [run_id], keep_accepted=is_queued)
        self._postings, self.bill = [], Bill()
        self._added.clear()
