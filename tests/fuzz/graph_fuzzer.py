"""Fuzz the static half: python -m tests.fuzz.graph_fuzzer {documents,types,runs} SECONDS [SEED]

documents: whatever is done to a document, only our own errors come out, and they can be sent
as JSON. types: the same for declarations, and checking a value agrees with a naive checker.
runs: what a finished run of any valid tangle of links spent lies inside its estimate.
"""

import asyncio
import copy
import json
import random
import resource
import sys
import time
from collections import Counter
from contextlib import suppress
from datetime import timedelta
from types import MappingProxyType

from stageflow import (
    BranchError,
    ExpressionError,
    NestingError,
    Pipeline,
    PipelineDefinitionError,
    Policy,
    Session,
    check,
    register_stage,
)
from tests.graph import builders as build
from tests.support.graphs import graph, plan

STRANGE = [
    *(None, True, 0, -1, 2, 1.5, 10**400, 10**5000, 1e308, float("nan"), float("inf")),
    *("", "n0", "n1", "*", "x.$", ".$", "vars.x", "1 +", "[1]", "5m", "a/b~", "\0", "\ud800", "я"),
    *("x" * 5000, "stage", "map", "s0", "list<int>", b"n0", timedelta(1), object(), (), {"n0"}),
    *([], ["n0"], [[]], [None], ("n1",), {}, {"": ""}, {1: 2}, {"x.$": 1}, {"\ud800": "x"}),
]
KEYS = [
    *("id", "type", "next", "else", "else_", "retry", "expose", "outputs", "arguments", "metadata"),
    *("const", "vars", "collect", "timeout", "on_timeout", "result", "entry", "variables", "types"),
    *("subpipelines", "nodes", "inputs", "backoff_rate", "version", "x", "x.$", "\ud800", 1, None),
]
TYPE_WORDS = [*"<>|?(), ", "list", "map", "int", "string", "A", "B", "null", "\0", "я"]
SCALARS = {"int": (int,), "number": (int, float), "string": (str,), "bool": (bool,)}
POLICIES = [
    None,
    plan(steps=4, depth=1, iterations=3, tokens=5, max_retries=2, max_delay_seconds=1),
    Policy(stages={"GraphAny"}, node_types={"stage", "map"}),
]

luck = random.Random()


@register_stage("FuzzFickle")
class Fickle(build.Paid):
    async def run(self):
        for _ in range(luck.randrange(3)):
            await asyncio.sleep(0)
        if luck.random() < 0.15:
            raise ConnectionError
        self.set_outputs({})


class Generator:
    def __init__(self, seed):
        self.dice = random.Random(seed)

    def document(self):
        subpipelines = {f"s{i}": self.graph() for i in range(2)}
        return {**self.graph(), "subpipelines": subpipelines}

    def graph(self):
        ids = [f"n{i}" for i in range(self.dice.randint(1, 9))]
        return graph(*(self.node(name, ids[i + 1 :], ids) for i, name in enumerate(ids)))

    def node(self, name, later, ids):
        dice = self.dice

        def link():
            return dice.choice(ids if dice.random() < 0.05 else [*later[:3], *later, None])

        def inner():
            return dice.choice(later[:2] or ids)

        more = {"retry": [build.retry(2, interval_seconds=0)]} if dice.random() < 0.2 else {}
        size = {"const": {"size": dice.randint(1, 9)}}
        items = dice.choice(["[]", "[1, 2]", "[vars]", "has(vars.x) ? [] : [1]"])
        kinds = [
            lambda: build.stage(name, link(), "FuzzFickle", arguments=size, **more),
            lambda: build.fork(name, link(), link(), dice.choice(["true", "false", "vars.no"])),
            lambda: build.end(name),
            lambda: build.call(name, dice.choice(["s0", "s1"]), link(), **more),
            lambda: build.fan(name, sorted({inner(), link() or inner()}), link(), **more),
            lambda: build.guard(name, inner(), link(), link(), **more),
            lambda: build.each(name, inner(), link(), items, **more),
        ]
        return dice.choices(kinds, [8, 2, 1, 1, 2, 3, 1] if later else [3, 0, 1, 1, 0, 0, 0])[0]()

    def mangled(self):
        dice, document = self.dice, self.document()
        document["nodes"] += [
            build.entry("n0", x=1, y_="vars.x"),
            build.wait("w", timeout="1m", on_timeout="n0", outputs={"a": "x"}),
            {"id": "pick", "type": "switch", "cases": [{"when": "true", "next": "n0"}]},
        ]
        document |= {"types": {"A": {"a": "A?"}}, "variables": {"x": "int"}}
        places = [document]
        for place in places:
            members = place.values() if isinstance(place, dict) else place
            places += [member for member in members if isinstance(member, (dict, list))]
        for _ in range(dice.randint(1, 3)):
            place = dice.choice(places)
            value = dice.choice([*places[:3], MappingProxyType(document)])
            if dice.random() < 0.97:
                value = copy.copy(dice.choice(STRANGE))
            if isinstance(place, list):
                place.insert(0, value)
            elif place and dice.random() < 0.15:
                del place[dice.choice(list(place))]
            else:
                place[dice.choice(list(place) if place and dice.random() < 0.7 else KEYS)] = value
        return document

    def type_tree(self, depth):
        """A type, and a naive test of a value that is also given the test for the name `A`."""
        dice = self.dice
        kind = dice.choice(["list", "map", "|", "?", "name"] if depth else ["name"])
        if kind == "name":
            name = dice.choice([*SCALARS, "A"])
            return name, lambda v, a: a(v) if name == "A" else type(v) in SCALARS[name]
        (left, fits), (right, also) = self.type_tree(depth - 1), self.type_tree(depth - 1)
        return {
            "list": (f"list<{left}>", lambda v, a: type(v) is list and all(fits(m, a) for m in v)),
            "map": (
                f"map<{left}>",
                lambda v, a: type(v) is dict and all(fits(m, a) for m in v.values()),
            ),
            "|": (f"{left} | {right}", lambda v, a: fits(v, a) or also(v, a)),
            "?": (f"({left})?", lambda v, a: v is None or fits(v, a)),
        }[kind]

    def value(self, depth):
        kind = self.dice.randrange(4) if depth else 0
        if kind < 2:
            return self.dice.choice([None, True, 1, 1.5, "a"])
        members = [self.value(depth - 1) for _ in range(self.dice.randrange(3))]
        return members if kind == 2 else dict(zip("ab", members, strict=False))


def documents(generator):
    document, policy = generator.mangled(), generator.dice.choice(POLICIES)
    problems = check(document, policy)
    json.dumps([problem.to_dict() for problem in problems], ensure_ascii=False).encode()
    assert all(p.message.isprintable() and len(p.message) < 2000 for p in problems), problems
    try:
        pipeline = Pipeline.from_dict(document)
    except PipelineDefinitionError as refusal:
        assert refusal.errors
        return "refused"
    json.dumps(pipeline.estimate(policy).to_dict(), allow_nan=False)
    assert check(pipeline.to_dict(), policy) == problems
    return "read"


def types(generator):
    dice = generator.dice
    text = "".join(dice.choices(TYPE_WORDS, k=dice.randint(1, 9)))
    check(graph(build.entry(x=generator.value(3)), types={"A": text}, variables={"x": text}))

    (field, field_fits), (text, fits) = generator.type_tree(2), generator.type_tree(3)
    declared = {"types": {"A": {"a?": field}}, "variables": {"x": text, "y": field}}
    read = Pipeline.from_dict(graph(build.end(), **declared)).root.variable_types

    def is_a(value):
        return type(value) is dict and ("a" not in value or field_fits(value["a"], is_a))

    value = generator.value(3)
    assert (read["x"].mismatch(value) is None) == fits(value, is_a), (declared, value)
    assert read["x"].conflicts_with(read["y"]) == read["y"].conflicts_with(read["x"]), declared
    return "fits" if fits(value, is_a) else "differs"


def runs(generator):
    document = generator.document()
    pipeline = Pipeline.from_dict(document)
    limits = {"max_retries": generator.dice.choice([None, 1]), "iterations": 40}
    policy = plan(steps=300, **limits)
    if pipeline.collect_errors(plan()):
        return "invalid"
    luck.seed(generator.dice.random())
    with suppress(ConnectionError, BranchError, ExpressionError, NestingError):
        result = asyncio.run(Session("fuzz", pipeline, policy=policy).run())
        if result.status == "completed":
            for name, (least, most, _, _) in pipeline.estimate(policy).meters.items():
                spent = result.meters.get(name, 0)
                assert least <= spent <= (spent if most is None else most), (name, document)
            assert not pipeline.collect_errors(plan(steps=result.meters["steps"])), document
            return "finished"
    return "unfinished"


def main(target, seconds, seed=0):
    resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
    trial = {"documents": documents, "types": types, "runs": runs}[target]
    generator, outcomes, until = Generator(int(seed)), Counter(), time.monotonic() + float(seconds)
    while time.monotonic() < until:
        outcomes[trial(generator)] += 1
    print(dict(outcomes))


if __name__ == "__main__":
    main(*sys.argv[1:])
