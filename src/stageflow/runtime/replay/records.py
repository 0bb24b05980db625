"""What a run's log says.

Each entry is one JSON object. The first has `format`, `pipeline` and `vars`. Any may have:

- `status`, `label`, `meters`, the engine's own, and `engine_cost`, their price;
- `room`, the footprint that the run's values may have;
- `positions`, those that moved;
- `timers`, the paths of the sleeps that it waits on, and `failure`, what a retry is to undo;
- `failed_passes`, the paths of those that have failed in the blocks that it waits in;
- `ended_at`, the path at which a run that does not wait was cut short;
- `records`, each a list that starts with its kind, which is a method of `StoredRun` below.

An entry that opens with `checkpoint` replaces those before it.
"""

import json
import re
from collections import Counter, deque
from collections.abc import Mapping
from itertools import count
from typing import Any, Final, NamedTuple, Self

from stageflow.exceptions import CheckpointError
from stageflow.metering.meters import Amount, Exact
from stageflow.metering.prices import NO_PRICES, PriceList, read_counts, uncached
from stageflow.runtime.core.questions import TIMED_OUT, Answer, request_id
from stageflow.runtime.core.visits import StoredVisit
from stageflow.runtime.replay import patches
from stageflow.runtime.replay.codec import decode, freeze_each
from stageflow.runtime.replay.format1 import Format1
from stageflow.values import MISSING, freeze

FORMAT: Final = 2
ANSWERER: Final = '["answerer",'
CHECKPOINT: Final = '{"checkpoint":'
_ATTEMPT: Final = re.compile(r"@\d+$")


class Begun(NamedTuple):
    visit: StoredVisit
    stage: str
    reserved: dict[str, Exact]
    blocks: tuple[str, ...]
    """Those around it that have a budget."""
    prices: PriceList
    """Those of when it began, at which it is billed if a crash cut it off."""


class Asked(NamedTuple):
    visit: StoredVisit
    graph: tuple[str | int, ...]
    deadline: float | None
    variables: dict[str, Any]


class StoredRun:
    """The entries of a log, folded into one."""

    def __init__(self, id: str, variables: Mapping[str, Any], label: str | None = None) -> None:
        self.id = id
        self.pipeline: dict[str, Any] = {}
        self.variables = variables
        self.length = 0
        self.status = "running"
        self.label = label
        self.meters: dict[str, Amount] = {}
        self.engine_cost = "0"
        self.failure: list[Any] | None = None
        """The `sources` of what failed the run."""
        self.spared: list[int] = []
        """The places of the entries that a checkpoint must not replace."""
        self.timers: list[str] = []
        self.failed_passes: list[str] = []
        self.ended_at: str | None = None
        self._start_afresh()

    @classmethod
    def begun_by(cls, id: str, first: str) -> Self:
        entry = json.loads(first, object_hook=decode)
        if entry["format"] > FORMAT:
            raise CheckpointError("the run was stored by a newer version of StageFlow")
        stored = cls(id, freeze_each(entry["vars"]))
        stored.pipeline = entry["pipeline"]
        stored._fold(entry)
        return stored

    def _start_afresh(self) -> None:
        self.format1: Format1 | None = None
        self.room = 0
        self.backlog = 0
        """The bytes of the entries since the last checkpoint."""
        self.positions: dict[str, int] = {}
        self.spent: dict[str, Exact] = {}
        self.prices = NO_PRICES
        """Of the meters that were reserved or spent, each as it last was."""
        self.unsettled: dict[str, Begun] = {}
        self.starts: Counter[str] = Counter()
        """How often the stage at each path was started."""
        self.results: dict[tuple[str, str], tuple[str, Any]] = {}
        """By path and part: `value`, `patched`, `failure` or `terminal`, and its data."""
        self.states: dict[tuple[str, str], dict[Any, Any]] = {}
        """What the last checkpoint kept of each visit that was open then."""
        self.held: dict[str, list[Any]] = {}
        """The `sources` of each pass that had failed while the run waited, by its path."""
        self.edits: dict[str, dict[str, Any]] = {}
        self.requests: dict[str, Asked] = {}
        self.last_asked: dict[str, Any] = {}
        """The latest value of each variable that a request came with. The next is a patch to it."""
        self.last_askers: dict[str, str] = {}
        self.answers: dict[str, Answer] = {}
        self.answer_paths: dict[str, str] = {}
        self.early_answers: dict[str, deque[Answer]] = {}

    def read(self, data: str) -> None:
        entry = json.loads(data, object_hook=decode)
        self.length += 1
        self.backlog += len(data)
        if "checkpoint" in entry:
            self._start_afresh()
            self._take_up(**entry["checkpoint"])
        self._fold(entry)

    def _fold(self, entry: dict[str, Any]) -> None:
        if "trails" in entry:
            self.format1 = self.format1 or Format1()
            self.format1.convert(entry)
        if "status" in entry:
            self.status, self.ended_at = entry["status"], entry.get("ended_at")
            self.failed_passes = entry.get("failed_passes", [])
        self.label = entry.get("label", self.label)
        self.meters = entry.get("meters", self.meters)
        self.engine_cost = entry.get("engine_cost", self.engine_cost)
        self.failure = entry.get("failure", self.failure)
        self.room = entry.get("room", self.room)
        self.timers = entry.get("timers", self.timers)
        self.positions.update(entry.get("positions", ()))
        for kind, *fields in entry.get("records", ()):
            getattr(self, f"_on_{kind}")(*fields)

    def _take_up(
        self, values: list[Any], states: list[Any], requests: list[Any], spent: Any
    ) -> None:
        table = [MISSING, *self.variables.values(), *map(freeze, values)]
        for path, part, keys, places in states:
            self.states[path, part] = dict(zip(keys, map(table.__getitem__, places), strict=True))
        for id, visit, graph, deadline in requests:
            self._ask(id, visit, graph, deadline, self.states.pop((id, "request")))
        self.spent = spent

    def _on_begun(
        self, visit: list[Any], stage: str, reserved: dict[str, Amount], *blocks: str
    ) -> None:
        begun = Begun(
            StoredVisit(*visit), stage, uncached(read_counts(reserved), {}), blocks, self.prices
        )
        self.unsettled[begun.visit.path] = begun
        self.starts[begun.visit.path] += 1

    def _on_started(self, path: str, count: int) -> None:
        """In a checkpoint, for attempts that have settled."""
        self.starts[path] = count

    def set_price(self, meter: str, price: str | None) -> None:
        texts = {**self.prices.texts, meter: price}
        self.prices = PriceList({meter: text for meter, text in texts.items() if text is not None})

    _on_price = set_price

    def _on_unstarted(self, path: str) -> None:
        del self.unsettled[path]
        self.starts[path] -= 1

    def _on_settled(self, path: str, cost: Mapping[str, Amount], *blocks: str) -> None:
        self.unsettled.pop(path, None)
        _add(self.spent, bill := self.prices.with_cost(read_counts(cost)))
        self.bill_blocks(blocks, bill)

    def bill_blocks(self, blocks: tuple[str, ...], cost: Mapping[str, Exact]) -> None:
        for block in blocks:
            _add(self.states.setdefault((block, "spent"), {}), cost)

    def _on_result(self, path: str, part: str, form: str, data: Any) -> None:
        self.results[path, part] = form, data

    def _on_held(self, path: str, sources: list[Any]) -> None:
        self.held[path] = sources

    def _on_edited(self, path: str, name: str, *value: Any) -> None:
        self.edits.setdefault(path, {})[name] = freeze(value[0]) if value else MISSING

    def _on_request(self, id: str, visit: Any, graph: Any, deadline: Any, changes: Any) -> None:
        variables = patches.join(changes[0], freeze_each(changes[1]), self.last_asked)
        self._ask(id, visit, graph, deadline, variables)

    def _ask(self, id: str, visit: Any, graph: Any, deadline: Any, variables: Any) -> None:
        self.requests[id] = Asked(StoredVisit(*visit), tuple(graph), deadline, variables)
        self.last_asked |= variables
        self.last_askers |= dict.fromkeys(variables, id)

    def _on_answered(self, id: str, payload: Any, by: str | None = None, path: str = "") -> None:
        self._on_withdrawn(id)
        self.answers[id], self.answer_paths[id] = Answer(freeze(payload), by), path

    def _on_answerer(self, id: str, path: str, by: str, at: float) -> None:
        """For `Session.answerers` alone. No checkpoint replaces an entry that has one."""

    def _on_expired(self, id: str, path: str = "") -> None:
        self._on_answered(id, TIMED_OUT, None, path)

    def _on_withdrawn(self, id: str) -> None:
        self.requests.pop(id, None)

    def _on_kept(self, type: str, payload: Any, by: str | None = None) -> None:
        self.early_answers.setdefault(type, deque()).append(Answer(freeze(payload), by))

    def _on_unkept(self, type: str) -> None:
        self.early_answers[type].popleft()

    def forget_failure(self) -> None:
        """Put each road back to before the node that failed the run, as if that had never run."""
        stems = set()
        for kind, name, *position in self.failure or ():
            if kind == "road":
                self.positions[name] = min(position[0], self.positions.get(name, position[0]))
            elif kind == "race":
                self.results.pop((name, "block"), None)
            elif kind == "cut off":  # one by one, each refusal would cut the others off again
                self.starts.clear()
            else:
                stems.add(name)
        paths = {*self.starts, *(path for path, _ in self.results)}
        paths = stems | {path for path in paths if _ATTEMPT.sub("", path) in stems}
        self.results = {key: result for key, result in self.results.items() if key[0] not in paths}
        for path in paths:
            del self.starts[path]
            for number in count():
                if self.answers.pop(request_id(self.id, path, number), None) is None:
                    break
        self.failure = None

    _on_retried = forget_failure


def _add(sums: dict[str, Exact], cost: Mapping[str, Exact]) -> None:
    for meter, amount in cost.items():
        sums[meter] = sums.get(meter, 0) + amount
