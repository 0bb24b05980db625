"""The one stage of the server's benchmarks. Only the servers that they start load this."""

import asyncio

from stageflow import BaseStage, register_stage


@register_stage("CallModel")
class CallModel(BaseStage):
    """
    description: "Stands for a paid call that takes `seconds`"
    arguments: {count: int, seconds: number}
    outputs: {count: int}
    reserve: {tokens: 50}
    """

    async def run(self):
        await asyncio.sleep(self.arguments["seconds"])
        self.charge(tokens=20)
        self.set_outputs({"count": self.arguments["count"] + 1})
