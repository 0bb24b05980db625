"""A function stage beside the same stage as a class: python -m benchmarks.function_stages

Each figure is the least CPU time for one node of a chain of 200, in memory and with no limits.
"""

import asyncio
import time
from collections.abc import Sequence
from typing import Annotated, Any, TypedDict

from pydantic import BaseModel, Field

from benchmarks.timing import print_table
from stageflow import BaseStage, Context, Pipeline, Session, StageContext, register_stage, stage

NODES = 200


class Lead(BaseModel):
    company: str
    employees: int


class Total(TypedDict):
    result: int


@stage
async def add(n: int, step: int = 1) -> int:
    return n + step


@register_stage("Add")
class Add(BaseStage):
    """
    arguments: {n: int, step: {type: int, default: 1}}
    outputs: {result: int}
    """

    async def run(self) -> None:
        self.set_outputs({"result": self.arguments["n"] + self.arguments["step"]})


@stage(reserve={"lookups": "args.depth"})
async def enrich(
    ctx: StageContext, email: str, depth: Annotated[int, Field(ge=1, le=3)] = 1
) -> Lead:
    ctx.charge(lookups=1)
    return Lead(company=email, employees=depth)


@register_stage("Enrich")
class Enrich(BaseStage):
    """
    arguments: {email: string, depth: {type: int, default: 1, minimum: 1, maximum: 3}}
    outputs: {company: string, employees: int}
    reserve: {lookups: args.depth}
    """

    async def run(self) -> None:
        self.charge(lookups=1)
        self.set_outputs({"company": self.arguments["email"], "employees": self.arguments["depth"]})


@stage
async def rate(lead: Lead) -> Total:
    return {"result": lead.employees}


@register_stage("Rate")
class Rate(BaseStage):
    """
    types: {Lead: {company: string, employees: int}}
    arguments: {lead: Lead}
    outputs: {result: int}
    """

    async def run(self) -> None:
        self.set_outputs({"result": self.arguments["lead"]["employees"]})


@stage
async def count(numbers: Sequence[int]) -> int:
    return len(numbers)


@register_stage("Count")
class Count(BaseStage):
    """
    arguments: {numbers: list<int>}
    outputs: {result: int}
    """

    async def run(self) -> None:
        self.set_outputs({"result": len(self.arguments["numbers"])})


CASES: list[tuple[str, str, dict[str, Any], str]] = [
    ("two ints in, one out", "add", {"n": 1}, "result"),
    ("a bound, a reservation, a model out", "enrich", {"email": "a@b.c"}, "company"),
    ("a model in, a TypedDict out", "rate", {"lead": {"company": "A", "employees": 4}}, "result"),
    ("a Sequence of 100,000 ints in", "count", {"numbers": list(range(100_000))}, "result"),
]


def chain(name: str, arguments: dict[str, Any], output: str) -> Pipeline:
    wiring = {"stage": name, "arguments": {"vars": list(arguments)}, "outputs": {output: "out"}}
    nodes = [{"id": f"n{i}", "type": "stage", **wiring, "next": f"n{i + 1}"} for i in range(NODES)]
    return Pipeline.from_dict(
        {"entry": "n0", "nodes": [*nodes, {"id": f"n{NODES}", "type": "terminal"}]}
    )


async def main() -> None:
    rows = []
    for label, name, arguments, output in CASES:
        pipelines = [chain(each, arguments, output) for each in (name.title(), name)]
        context, best = Context(arguments), [float("inf")] * 2
        for _ in range(60):
            for index, pipeline in enumerate(pipelines):
                session, began = Session("run", pipeline, context), time.process_time()
                await session.run()
                best[index] = min(best[index], (time.process_time() - began) / NODES * 1e6)
        rows.append([label, *best, best[1] / best[0]])
    print_table(["stage", "class, us", "function, us", "ratio"], rows)


if __name__ == "__main__":
    asyncio.run(main())
