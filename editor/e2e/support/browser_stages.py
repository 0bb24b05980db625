"""Stages that the editor's browser tests need beside the example's."""

import asyncio
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from stageflow import BaseStage, InputSpec, register_stage, stage
from stageflow.server.worker import segment, worker

# A restart cuts a stage off without waiting long for it.
worker.GRACE_SECONDS = 0.5


@register_stage("NarrateStage")
class NarrateStage(BaseStage):
    """
    description: {en: "Streams a text word by word", ru: "Передаёт текст по словам"}
    arguments:
      text: string
      max_tokens: {type: int, default: 4000}
    reserve:
      tokens: "args.max_tokens"
    """

    async def run(self):
        words = self.arguments["text"].split(" ")
        for word in words:
            self.emit("narration", {"stream": True, "text": f"{word} "})
        self.charge(tokens=len(words))


@register_stage("AskNameStage")
class AskNameStage(BaseStage):
    """
    outputs:
      name: string
    """

    allowed_inputs = (InputSpec("person", payload_schema={"name": str, "age": int}),)

    async def run(self):
        answer = await self.wait_input("person")
        self.set_outputs({"name": answer["payload"]["name"]})


@register_stage("MarkupStage")
class MarkupStage(BaseStage):
    """
    description: '<img src=x onerror="window.ran = 1">'
    icon: '<svg xmlns="http://www.w3.org/2000/svg" onload="top.ran = 1"><circle r="9"/></svg>'
    color: 'red; background: url(/from-a-color)'
    """

    category = "<script>window.ran = 1</script>"

    async def run(self):
        pass


@register_stage("LinkedIconStage")
class LinkedIconStage(BaseStage):
    """
    icon: /from-an-icon.png
    """

    async def run(self):
        pass


@register_stage("GateStage")
class GateStage(BaseStage):
    """
    description: "Streams a word, waits until a file is there, and streams another"
    arguments:
      file: string
    """

    timeout = 110

    async def run(self):
        self.emit("narration", {"stream": True, "text": "before "})
        while not Path(self.arguments["file"]).exists():
            await asyncio.sleep(0.02)
        self.emit("narration", {"stream": True, "text": "after"})


@register_stage("FlakyStage")
class FlakyStage(BaseStage):
    """
    description: "Fails until a file is there"
    arguments:
      file: string
    """

    async def run(self):
        if not Path(self.arguments["file"]).exists():
            raise ConnectionError("the CRM did not answer")


@register_stage("EffortStage")
class EffortStage(BaseStage):
    """
    arguments:
      amount: float
    reserve:
      effort: "args.amount"
    """

    async def run(self):
        self.charge(effort=self.arguments["amount"])


@register_stage("CrmStage")
class CrmStage(BaseStage):
    """
    secrets: [CRM_TOKEN]
    outputs:
      length: int
    """

    async def run(self):
        self.set_outputs({"length": len(self.secret("CRM_TOKEN"))})


@register_stage("PatienceStage")
class PatienceStage(BaseStage):
    """
    description: "Sets how long this server lets a run stand paused"
    arguments:
      seconds: float
    """

    async def run(self):
        segment.IDLE_SECONDS = self.arguments["seconds"]


class Address(BaseModel):
    zip: str
    lines: list[str] = []


class Delivery(BaseModel):
    speed: Literal["standard", "express"]
    address: Address


@stage(name="OrderStage")
async def order(
    delivery: Delivery, count: Annotated[int, Field(ge=1, le=9)] = 1, gift: bool = False
) -> str:
    """Has one argument for each kind of form."""
    return f"{count} {delivery.speed} {gift} {delivery.address.zip} {delivery.address.lines}"
