"""Stages that act out a script, and tell a witness what they do.

Whether one fails or hangs depends on its path alone, so all runs of a graph agree on it.
"""

import asyncio
from contextlib import suppress

from stageflow import BaseStage, StageContractError, register_stage
from tests.properties.tape import dice
from tests.properties.trace import exact

TIMEOUT = 2
HANG = 4


def is_row(row):
    tags = row.get("tags", []) if isinstance(row, dict) else None
    return isinstance(tags, list) and {*map(type, tags)} <= {str} and type(row.get("n")) is int


SPEC = {
    "script": lambda value: isinstance(value, list),
    "given": lambda value: type(value) is int,
    "tokens": lambda value: type(value) in (int, float) and 0 <= value <= 2000,
    "linger": lambda value: value is None or type(value) in (int, float),
    "late": lambda value: value is None or type(value) in (int, float),
    "label": lambda value: type(value) is str and len(value) <= 3,
    "mode": lambda value: value == "fast" or (value == 1 and value is not True),
    "rows": lambda value: (
        value is None or (isinstance(value, list) and len(value) <= 2 and all(map(is_row, value)))
    ),
}
"""The docstring below, said again without the engine's checker."""


def strays(arguments):
    def fits(name):
        return SPEC.get(name, lambda value: type(value) is bool)(arguments[name])

    return [name for name in arguments if not fits(name)]


@register_stage("ProofFree")
class Scripted(BaseStage):
    """
    types:
      Row: {n: int, "tags?": list<string>}
    arguments:
      script: list<list>
      given: int
      tokens: {type: number, minimum: 0, maximum: 2000}
      linger: {type: number, optional: true}
      late: {type: number, optional: true}
      label: {type: string, max_length: 3, default: ok}
      mode: {enum: [fast, 1], default: fast}
      rows: {type: list<Row>, max_length: 2, optional: true}
      "*": bool
    outputs:
      value: {type: int, maximum: 6}
    """

    timeout = TIMEOUT

    def reserved(self):
        return {}

    async def run(self):
        self.witness = self.services["witness"]
        self.attempt = self.witness.begin(self)
        self.outputs = None
        for name in strays(self.arguments):
            self.witness.fault("stray", f"{self.attempt.path} saw {name} in {self.arguments}")
        self.value = dice(self.attempt.path, self.arguments["given"])
        try:
            for action, *details in self.arguments["script"]:
                await getattr(self, f"do_{action}")(*details)
        except asyncio.CancelledError:
            self.attempt.cancelled = True
            if "linger" not in self.arguments:
                raise
            await self.linger(self.arguments["linger"], self.arguments["late"])
        finally:
            self.witness.end(self.attempt)
        self.set_outputs(self.outputs or {"value": self.value % 7})

    async def linger(self, seconds, late):
        self.attempt.lingered = True
        self.attempt.charges_late = late is not None and seconds > 0.1
        now = asyncio.get_running_loop().time
        until = now() + seconds
        while (left := until - now()) > 0:
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(left)
        if late is not None:
            with suppress(StageContractError):  # the run has ended without it
                self.pay("tokens", late)

    def pay(self, meter, amount):
        with self.witness.charging(self.attempt, meter, exact(amount)):
            self.charge(**{meter: amount})

    async def do_charge(self, share):
        self.pay("tokens", int(self.arguments["tokens"] * share * 1000) / 1000)

    async def do_overcharge(self, meter, amount):
        self.pay(meter, amount)

    async def do_return(self, outputs):
        """Outputs that the spec forbids."""
        self.outputs = outputs
        self.witness.fault("must fail", self.attempt.path)

    async def do_sleep(self, seconds):
        await asyncio.sleep(seconds * self.witness.luck(self.attempt.path))

    async def do_fail(self, percent):
        if dice(self.attempt.path, "fail") < percent and not self.witness.trace.is_mended:
            raise ValueError(f"broke at {self.attempt.path}")

    async def do_hang(self, percent):
        if dice(self.attempt.path, "hang") < percent and not self.witness.trace.is_mended:
            await asyncio.sleep(HANG)

    async def do_ask(self, manner):
        with self.witness.asking(self.attempt):
            if manner == "answered":
                self.value += (await self.wait_input(manner))["payload"]["value"]
            elif manner == "ignored":
                await self.wait_input(manner, timeout=5)
            else:
                with suppress(TimeoutError):
                    async with asyncio.timeout(0.2):
                        await self.wait_input("ignored")


@register_stage("ProofPaid")
class Paid(Scripted):
    """
    reserve:
      tokens: "args.tokens"
      calls: 1
    """

    def reserved(self):
        return {"tokens": exact(self.arguments["tokens"]), "calls": 1}


@register_stage("ProofPatient")
class Patient(Paid):
    timeout = None
    skipable = True


@register_stage("ProofOnce")
class Once(Paid):
    repeatable = False
