"""The stages of the servers that the tests start. Only those processes import this."""

import asyncio
import json
import os
import sys
from pathlib import Path

from stageflow import BaseStage, InputSpec, get_stage, register_stage

HERE = Path(__file__).parent


def trace(stage: BaseStage, what: str) -> None:
    line = [stage.session.id, stage.idempotency_key, what, os.getpid()]
    with (HERE / "trace").open("a") as file:
        file.write(json.dumps(line) + "\n")


@register_stage("Spend")
class Spend(BaseStage):
    """
    description: {en: "Spend tokens", ru: "Потратить токены"}
    arguments:
      reserve: {type: number, default: 0}
      charge: {type: any, optional: true}
      seconds: {type: number, default: 0}
      gate: {type: str, optional: true, description: "A file to wait for"}
      lingers: {type: number, default: 0, description: "Seconds that it takes to leave its gate"}
      fail: {type: bool, default: false}
      cost: {type: str, optional: true, description: "What a provider reported"}
      mended: {type: str, optional: true, description: "A file that keeps it from failing"}
    reserve:
      tokens: "args.reserve"
    """

    timeout = None

    async def run(self):
        trace(self, "start")
        if self.arguments.get("charge") is not None:
            self.charge(tokens=self.arguments["charge"])
        if self.arguments.get("cost"):
            self.charge(cost=self.arguments["cost"])
        await asyncio.sleep(self.arguments["seconds"])
        try:
            while self.arguments.get("gate") and not (HERE / self.arguments["gate"]).exists():
                await asyncio.sleep(0.02)
        except asyncio.CancelledError:
            await asyncio.sleep(self.arguments["lingers"])
            raise
        if self.arguments["fail"] and not (HERE / self.arguments.get("mended", "no")).exists():
            raise RuntimeError("asked to fail")
        trace(self, "end")


@register_stage("Ask")
class Ask(BaseStage):
    """
    arguments:
      reserve: {type: number, default: 0}
    reserve:
      tokens: "args.reserve"
    """

    allowed_inputs = (InputSpec("reply", payload_schema={"text": str}),)
    timeout = None

    async def run(self):
        while (HERE / f"hold-{self.session.id}").exists():
            await asyncio.sleep(0.02)
        answer = await self.wait_input("reply")
        if self.arguments["reserve"]:
            self.charge(tokens=0)
        self.set_outputs(answer["payload"])


@register_stage("Leak")
class Leak(BaseStage):
    async def run(self):
        secret = self.secret("CANARY")
        self.emit("calling", {"url": f"https://api.test/?key={secret}"})
        raise ConnectionError(f"refused the key {secret}")


@register_stage("Odd")
class Odd(BaseStage):
    async def run(self):
        self.charge(**{"odd\0\ud800": 3})
        self.emit("odd", {"ratio": float("inf")})
        self.set_outputs({"value": [float("nan"), b"\0\xff", "nul \0 half \ud800"]})


@register_stage("Exit")
class Exit(BaseStage):
    async def run(self):
        async def leave():
            sys.exit(3)

        await asyncio.create_task(leave())


@register_stage("LookUp")
class LookUp(BaseStage):
    """
    reserve: {tokens: 1}
    """

    async def run(self):
        get_stage("Unheard")


if not (HERE / "older").exists():

    @register_stage("Newer")
    class Newer(BaseStage):
        """
        reserve: {tokens: 5}
        """

        async def run(self):
            trace(self, "start")


@register_stage("Crash")
class Crash(BaseStage):
    """
    reserve: {tokens: 1}
    """

    async def run(self):
        os._exit(9)
