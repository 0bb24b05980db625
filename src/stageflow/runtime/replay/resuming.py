"""Giving a run a journal in a store: a new one, or the one that it left."""

from collections.abc import Mapping
from typing import Any, Final
from weakref import WeakKeyDictionary

from stageflow.graph import Pipeline
from stageflow.metering.memory import MAX_BUILT
from stageflow.metering.prices import scaled
from stageflow.runtime.core.run import Run
from stageflow.runtime.nodes.compiler import compiled
from stageflow.runtime.replay.codec import encode, encode_variables
from stageflow.runtime.replay.journal import StoredJournal
from stageflow.runtime.replay.records import FORMAT, StoredRun
from stageflow.runtime.replay.store import Store

_FOOTPRINT_PER_BYTE: Final = 64
_documents: "WeakKeyDictionary[Pipeline, Any]" = WeakKeyDictionary()
"""A pipeline never changes, so all of its runs share the work of encoding it."""


def stored_document(pipeline: Pipeline) -> Any:
    if pipeline not in _documents:
        _documents[pipeline] = encode(pipeline.to_dict(), "the pipeline")
    return _documents[pipeline]


def new_journal(
    run: Run, store: Store, pipeline: Pipeline, variables: Mapping[str, Any], label: str | None
) -> StoredJournal:
    def header() -> dict[str, Any]:
        return {
            "format": FORMAT,
            "pipeline": stored_document(pipeline),
            "vars": encode_variables(variables),
        }

    return StoredJournal(run, store, StoredRun(run.id, variables, label), header)


def resumed_journal(
    run: Run, store: Store, pipeline: Pipeline, stored: StoredRun, label: str | None
) -> StoredJournal:
    """Carries the bill and the open requests over, before any walking."""
    is_retried = stored.status == "failed"
    if is_retried:
        stored.forget_failure()
    run.usage.restore(stored.meters, scaled(stored.engine_cost))
    run.usage.budget.accounts.record(stored.spent)
    if (memory := run.usage.memory) is not None:
        # What stages gave under no limits was not weighed, so its text stands for it.
        memory.max_footprint = stored.room or MAX_BUILT + _FOOTPRINT_PER_BYTE * stored.backlog
    graphs, questions = compiled(pipeline).graphs, run.questions
    for id, (visit, graph, deadline, variables) in stored.requests.items():
        if stored.format1 is not None:
            variables = variables or stored.format1.variables_of(id)
        node = graphs[graph].nodes[visit.node_id or ""]
        request = node.request(run, id, visit, deadline, variables)
        questions.open(request)
        questions.unreached[id] = request
    questions.answered, questions.kept = stored.answers, stored.early_answers
    stored.label = stored.label if label is None else label
    journal = StoredJournal(run, store, stored, dict)
    if is_retried:
        journal.note("retried")
    return journal
