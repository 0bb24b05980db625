"""Stages that the command-line tests load with --stages."""

import asyncio
from pathlib import Path

from stageflow import BaseStage, InputSpec, register_stage

print("importing the host's stages")


@register_stage("Spend")
class Spend(BaseStage):
    """reserve: {tokens: args.tokens}"""

    async def run(self):
        print("a stage's own print")
        self.charge(tokens=self.arguments["tokens"])


@register_stage("Stream")
class Stream(BaseStage):
    async def run(self):
        for piece in self.arguments["pieces"]:
            self.emit("delta", {"stream": True, "text": piece})
            await asyncio.sleep(0)


@register_stage("Hang")
class Hang(BaseStage):
    """reserve: {tokens: 7}"""

    timeout = None

    async def run(self):
        # Only the first attempt hangs, so that a resumed run ends.
        if not Path("hanging").exists():
            Path("hanging").touch()
            await asyncio.Event().wait()


@register_stage("AskName")
class AskName(BaseStage):
    allowed_inputs = (InputSpec("name", payload_schema={"text": str}),)

    async def run(self):
        self.set_outputs({"value": (await self.wait_input("name"))["payload"]["text"]})


@register_stage("Leak")
class Leak(BaseStage):
    async def run(self):
        raise ConnectionError(f"the key {self.secret('CLI_TEST_KEY')} was refused")


@register_stage("Quit")
class Quit(BaseStage):
    """reserve: {tokens: 3}"""

    async def run(self):
        raise SystemExit(0)
