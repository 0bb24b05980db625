"""StageFlow, under a plan with prices, so that each turn is reserved and billed."""

from contextlib import nullcontext
from types import SimpleNamespace

from benchmarks.agents.workload import PROMPT, SYSTEM, add, client, report
from stageflow import Limits, Pipeline, Policy, Session, stage
from stageflow.llm import Model

stage(add)
LIMITS = Limits(
    {"cost": "100", "steps": 1000}, {"frame_bytes": 10**6}, prices={"tokens": "0.00001"}
)
PLAN = Policy({"ChatStage", "add"}, limits=LIMITS)


class MockClient:
    """All that a `Model` uses of a client. The reply is still parsed from a stream's bytes."""

    api_key, base_url = "", SimpleNamespace(host="model.test")

    def __init__(self, script):
        self._script = script

    async def post(self, *_, **__):
        return nullcontext(SimpleNamespace(response=self))

    async def aiter_bytes(self):
        yield self._script.next_body(is_streamed=True)

    async def close(self): ...


def prepare(way, script, turns):
    model = Model(client(script, True) if way == "client" else MockClient(script), "mock")
    agent = {"id": "help", "type": "agent", "system": SYSTEM, "prompt": PROMPT, "tools": ["add"]}
    agent |= {"max_turns": turns, "outputs": {"text": "answer"}}
    pipeline = Pipeline.from_dict({"entry": "help", "nodes": [agent]})

    async def run():
        result = await Session("run", pipeline, policy=PLAN, services={"model": model}).run()
        return result.context.vars["answer"]

    return run


if __name__ == "__main__":
    report(prepare)
