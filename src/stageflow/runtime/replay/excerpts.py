"""What a log says of the passes that failed in a block that went on.

A retry takes such a pass up at the node that failed, and its road has long since unwound. So a
checkpoint restates its part of the log, and a resumed run walks it again to the same failure.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from stageflow.runtime.core.questions import TIMED_OUT
from stageflow.runtime.replay.codec import encode
from stageflow.runtime.replay.records import StoredRun
from stageflow.values import MISSING


class Excerpt:
    """All that lies within one pass."""

    def __init__(self) -> None:
        self.states: dict[tuple[str, str], Mapping[Any, Any]] = {}
        self.positions: dict[str, int] = {}
        self.records: list[Any] = []
        """Encoded."""


class FailedPass(NamedTuple):
    sources: list[Any]
    excerpt: Excerpt | None
    """`None` for one that failed in this segment."""


def excerpts_of(stored: StoredRun) -> dict[str, Excerpt]:
    """By the path of each failed pass. Take them before the walk, which uses `stored` up."""
    if not stored.failed_passes or stored.format1 is not None:  # whose positions are not today's
        return {}
    excerpts = {path: Excerpt() for path in stored.failed_passes}

    def around(path: str) -> Iterator[Excerpt]:
        while path:
            if path in excerpts:
                yield excerpts[path]
            path = path.rpartition("/")[0]

    for (path, part), state in stored.states.items():
        for excerpt in around(path):
            excerpt.states[path, part] = state
    for key, position in stored.positions.items():
        for excerpt in around(key.rpartition("/")[0]):  # a key ends in an index, not a branch's id
            excerpt.positions[key] = position
    for path, record in _records(stored):
        for excerpt in around(path):
            excerpt.records.append(encode(record, "a record"))
    return excerpts


def _records(stored: StoredRun) -> Iterator[tuple[str, list[Any]]]:
    """Those that would tell a reader what `stored` knows of each path."""
    for (path, part), (form, data) in stored.results.items():
        yield path, ["result", path, part, form, data]
    for path, count in stored.starts.items():
        yield path, ["started", path, count]
    for path, sources in stored.held.items():
        yield path, ["held", path, sources]
    for path, edits in stored.edits.items():
        for name, value in edits.items():
            yield path, ["edited", path, name, *([] if value is MISSING else [value])]
    for id, answer in stored.answers.items():
        path = stored.answer_paths[id]
        is_expired = answer.payload is TIMED_OUT
        yield path, ["expired", id, path] if is_expired else ["answered", id, *answer, path]
