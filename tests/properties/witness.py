"""A second set of books, kept by the stages themselves as one stretch of a run goes."""

from contextlib import contextmanager
from math import inf

from stageflow import StageContractError
from tests.properties import internals
from tests.properties.tape import dice
from tests.properties.trace import ROUNDING, Attempt, exact, host_meters, total


class Witness:
    def __init__(self, trace, limits, now):
        self.trace = trace
        self.now = now
        self.session = None
        self.limits = limits
        self.ceilings = {meter: exact(limit) for meter, limit in limits.counters.items()}
        self.spent = total(host_meters(e.payload) for e in trace.of_type("stage_charged"))
        self.in_flight = set()
        self.working = {}
        """When each attempt that is not waiting for a person last began to work."""
        self.stopped_at = None
        """When the host stopped the run, or a charge passed a ceiling."""
        self.over = False
        self._since = 0

    def luck(self, *parts):
        """From 0 to 1, by the schedule. Often 0, so that things also happen at the same instant."""
        return max(0, dice(self.trace.setting.schedule, *parts) - 33) / 66

    def fault(self, law, what):
        self.trace.faults[law].append(what)

    def stop(self):
        if self.stopped_at is None:
            self.stopped_at = self.now()

    def begin(self, stage):
        started = next(e for e in reversed(self.trace.events) if e.type == "stage_started")
        attempt = Attempt(started.path, stage.idempotency_key, stage.repeatable, stage.reserved())
        self.trace.attempts.append(attempt)
        self.in_flight.add(attempt)
        self._work(attempt)
        if len(self.in_flight) > 1:
            self.trace.squeezes.append(self._claimed("tokens"))
        for meter, ceiling in self.ceilings.items():
            if attempt.reserved.get(meter) and self._claimed(meter) > ceiling + ROUNDING:
                self.fault("oversold", f"{attempt.path} started without room in {meter}")
        return attempt

    def end(self, attempt):
        self._rest(attempt)
        for meter, amount in attempt.reserved.items():
            if meter not in attempt.charged:
                self._spend(meter, amount)
        self.in_flight.remove(attempt)

    @contextmanager
    def charging(self, attempt, meter, amount):
        refused = False
        try:
            yield
        except StageContractError:
            refused = True
            raise
        finally:
            if not refused:
                attempt.charged[meter] = attempt.charged.get(meter, 0) + amount
                self._spend(meter, amount)

    @contextmanager
    def asking(self, attempt):
        self._rest(attempt)
        try:
            yield
        finally:
            self._work(attempt)

    def _claimed(self, meter):
        unused = (a.reserved.get(meter, 0) - a.charged.get(meter, 0) for a in self.in_flight)
        return self.spent[meter] + sum(amount for amount in unused if amount > 0)

    def _spend(self, meter, amount):
        self.spent[meter] += amount
        if self.spent[meter] > self.ceilings.get(meter, inf) and not self.over:
            self.trace.crossings.setdefault(meter, list(self.in_flight))
            self.stop()

    def _work(self, attempt):
        if not self.working:
            self._since = self.now()
        self.working[attempt] = self.now()
        crowded = len(self.working) > self.limits.gauges.get("concurrency", inf)
        if crowded and not internals.has_let_go(self.session):
            self.fault("crowded", f"{len(self.working)} stages ran at once, with {attempt.path}")
        if len(self.working) > 1:
            self.trace.seen.add("stages side by side")

    def _rest(self, attempt):
        attempt.worked += self.now() - self.working.pop(attempt)
        if not self.working and self.stopped_at is None and not self.over:
            self.trace.busy += self.now() - self._since
