"""What was seen of one run from the outside: by its stages, its event handler and its store."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

from stageflow import Limits

HOST_METERS = ("tokens", "calls", "pages")
ENDS_OF_STAGE = ("stage_completed", "stage_failed", "stage_timeout")
CANCELLATIONS = ("parallel_cancelled", "map_cancelled", "tool_calls_cancelled")


def exact(amount):
    return Decimal(repr(amount))


ROUNDING = exact(1e-12)
"""Meters are reported as floats, which cannot hold every sum of thirds."""


def total(bills):
    """Some tables of amounts, added up."""
    sums = Counter()
    for bill in bills:
        sums.update(bill)
    return +sums


def host_meters(table):
    return {meter: exact(table[meter]) for meter in HOST_METERS if table.get(meter)}


class Setting(NamedTuple):
    """All that differs between two runs of one graph."""

    limits: Limits = Limits()
    schedule: int = 0
    """Seeds how long each sleep, answer and write takes."""
    tick: float = 1e-6
    """How slow the processor is."""
    debugger: str | None = None
    stored: bool = False
    meddling: tuple = ()
    """What the host does, as (action, the number of the event that prompts it, delay)."""
    node_types: frozenset | None = None
    top_ups: tuple = ()
    """The limits that it is restored under, each time it runs out."""
    retries: tuple = ()
    """For each time that it is retried after failing, whether its stages are mended first."""


@dataclass(eq=False)
class Attempt:
    """A stage's own account of one attempt."""

    path: str
    key: str
    repeatable: bool
    reserved: dict
    charged: dict = field(default_factory=dict)
    worked: float = 0
    cancelled: bool = False
    lingered: bool = False
    """Whether it swallowed a cancellation."""
    charges_late: bool = False
    """Whether it did so for long enough that its last charge races with the end of the run."""

    @property
    def cost(self):
        return total([self.reserved | self.charged])

    @property
    def excess(self):
        return Counter(self.charged) - Counter(self.reserved)


class Write(NamedTuple):
    commit: object
    events: int
    """How many events had been emitted when the write was sent."""
    attempts: int
    """How many attempts had started when it landed."""
    time: float


class Ending(NamedTuple):
    status: str
    result: object = None
    artifacts: object = None
    variables: object = None


class Trace:
    def __init__(self, pipeline, setting):
        self.pipeline = pipeline
        self.setting = setting
        self.policy = None
        self.events = []
        self.attempts = []
        self.writes = []
        self.frames = []
        """The real JSON length of each frame that the debugger showed."""
        self.ending = None
        self.retried = []
        """The failures that it went on from."""
        self.is_mended = False
        self.was_honest = True
        """Before the crash that it was taken over from."""
        self.meters = {}
        self.cost = 0
        self.stretches = 0
        self.entered = 0
        self.busy = 0
        """The seconds in which at least one stage worked."""
        self.ticks = 0
        """The seconds that the engine itself may have taken."""
        self.squeezes = []
        """The tokens spent and held each time a stage started beside another."""
        self.crossings = {}
        """The attempts that were in flight when each meter passed its limit."""
        self.faults = defaultdict(list)
        """What was seen to be wrong as it happened, under the law that it breaks."""
        self.seen = set()
        """The rarer states that the run reached."""

    def of_type(self, *types):
        return [event for event in self.events if event.type in types]

    @property
    def bills(self):
        """The `stage_charged` events of each path."""
        bills = defaultdict(list)
        for event in self.of_type("stage_charged"):
            bills[event.path].append(host_meters(event.payload))
        return bills

    @property
    def races(self):
        """Where timing chose among siblings, and who lost."""
        races = sorted((e.path, repr(e.payload)) for e in self.of_type(*CANCELLATIONS))
        if self.met_a_budget and not self.spent_in_order:
            races.append(("who found a block's budget spent", id(self)))
        return races

    @property
    def met_a_budget(self):
        told = (e.payload for e in self.of_type("stage_failed", "try_caught", "session_failed"))
        return "the budget of" in str([*told])

    @property
    def spent_in_order(self):
        """Whether its stages took turns, and none was cut off."""
        fans = any(
            "parallel" in event.path or event.payload.get("mode") == "parallel"
            for event in self.events
        )
        fans |= any("[1]/" in event.path for event in self.of_type("tool_call_started"))
        is_cut = self.setting.top_ups or "taken over" in self.seen
        return not (fans or is_cut or any(attempt.lingered for attempt in self.attempts))

    @property
    def calm(self):
        """Whether timing had no say in the bill."""
        return not self.races and not any(attempt.charges_late for attempt in self.attempts)

    @property
    def honest(self):
        return self.was_honest and not any(attempt.excess for attempt in self.attempts)

    @property
    def finished(self):
        return self.ending.status in ("completed", "failed")
