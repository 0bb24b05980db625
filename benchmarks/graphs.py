"""Stages and pipeline documents. They also load in stageflow-framework."""

from typing import Any

from stageflow import BaseStage, Context, Pipeline, Session, register_stage

Node = dict[str, Any]


@register_stage("AddOne")
class AddOne(BaseStage):
    """
    description: "Adds one"
    arguments:
      n: int
    outputs:
      n: int
    """

    async def run(self):
        self.set_outputs({"n": self.get_arguments()["n"] + 1})


@register_stage("PaidAddOne")
class PaidAddOne(BaseStage):
    """
    description: "Adds one, and reserves and charges for it"
    reserve:
      tokens: 10
    """

    async def run(self):
        self.set_outputs({"n": self.get_arguments()["n"] + 1})
        self.charge(tokens=7)


def add_one(node_id: str, then: str | None, source: str = "n", stage: str = "AddOne") -> Node:
    return {
        "id": node_id,
        "type": "stage",
        "stage": stage,
        "arguments": {"vars": {"n": source}},
        "outputs": {"n": "n"},
        "next": then,
    }


def document(*nodes: Node, **top_level: Any) -> Node:
    """A pipeline that starts at the first node, and whose node `end` returns `n`."""
    end = {"id": "end", "type": "terminal", "artifacts": ["n"]}
    return {"entry": nodes[0]["id"], "nodes": [*nodes, end], **top_level}


def steps(length: int, then: str | None = "end", stage: str = "AddOne") -> list[Node]:
    ids = [*(f"s{place}" for place in range(length)), then]
    return [add_one(ids[place], ids[place + 1], stage=stage) for place in range(length)]


def chain(length: int, stage: str = "AddOne") -> Node:
    return document(*steps(length, stage=stage))


def again_until(turns: int, start: str = "add") -> Node:
    condition = f"vars.n < {turns}"
    return {"id": "more", "type": "condition", "condition": condition, "then": start, "else": "end"}


def loop(turns: int) -> Node:
    return document(add_one("add", "more"), again_until(turns))


def each(mode: str, then: str = "end", body: str = "add") -> Node:
    return {
        "id": "each",
        "type": "map",
        "items": "vars.items",
        "body": body,
        "mode": mode,
        "collect": {"n": "n"},
        "next": then,
    }


def mapping(mode: str = "parallel", stage: str = "AddOne") -> Node:
    return document(each(mode), add_one("add", None, "item", stage))


def runner(graph: Node, variables: dict[str, Any] | None = None, **options: Any):
    """A function that runs the graph from a frame built once, and gives its `n`."""
    pipeline = Pipeline.from_dict(graph)
    context = Context(vars={"n": 0, **(variables or {})})

    async def run(run_id: str = "bench"):
        result = await Session(id=run_id, pipeline=pipeline, context=context, **options).run()
        return result.artifacts.get("n", result.result)

    return run
