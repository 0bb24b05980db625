"""Valid graphs over every node type, nested and cyclic, built from a tape."""

from itertools import count
from typing import NamedTuple

from tests.properties.agents import agent_fields

AMOUNTS = (1, 2, 5, 0, 0.1, 0.2, 0.3, 2.5, 1 / 3)
TEXTS = ("x", "", 'é"\\\n', "привет 🌍", "y" * 40, "z" * 2_100)
LITERALS = (0, None, True, -2.5, 1e21, [], {}, {"к": [1, {"\t": None}]}, *TEXTS)
ERRORS = (["*"], ["*"], ["*"], ["ValueError"], ["TimeoutError", "BranchError"], ["Exception"])
ODD_ARGUMENTS = {
    "tokens": ("[9000]", "'5'", "true", "null", "-1", "2e4", "0.0/0.0", "1.0/0.0", "9000u", "2u"),
    "given": ("1.0", "false", "[1]", "null", "{'n': 1}", "3u"),
    "label": ("['xxxxxxxx']", "'four'", "b'x'", "0", "null", "'я🌍!'"),
    "mode": ("true", "'slow'", "['fast']", "1", "null"),
    "rows": (
        *("[{'n': 1}, {'n': '2'}]", "[{'n': 1, 'tags': ['a', ['b']]}]", "[{}]", "{'n': 1}"),
        *("[{'n': 1}, {'n': 2}, {'n': 3}]", "[{'n': true}]", "[{'n': 1, 'tags': []}]", "null"),
    ),
    "other": ("1", "null", "true"),
}
"""Expressions that break the spec of the scripted stages, and a few that only just fit it."""
WRONG_OUTPUTS = ({"value": "1"}, {"value": 7}, {"value": True}, {"value": 1, "more": 1})
BUDGETS = ({"tokens": 1}, {"tokens": 2.6}, {"calls": 1}, {"tokens": 6, "calls": 2}, {"pages": 0})
KINDS = (
    *["stage"] * 9,
    *["builtin"] * 2,
    *["parallel", "map", "guard"] * 3,
    *["condition", "wait", "subpipeline", "agent"] * 2,
    *("switch", "loop", "terminal", "sleep"),
)


class Where(NamedTuple):
    """What a road may do in the place where it is built."""

    nodes: list
    numbers: tuple = ("a", "b")
    """The variables that it may write, without clashing with a sibling."""
    notes: tuple = ("t", "l")
    exits: tuple = ()
    """Nodes outside its block that it may jump to."""
    routine: str | None = None
    level: int = 0


def build(tape):
    return Builder(tape).document()


class Builder:
    """Builds each road from its end, so that a node's `next` exists before the node."""

    def __init__(self, tape):
        self.tape = tape
        self.room = tape.pick(3, 6, 8, 10, 12, 14, 18)
        self.greedy = tape.chance(40)
        """Whether stages may charge more than they reserve."""
        self.trouble = tape.pick(0, 15, 30, 50)
        """The share of stages that may fail or hang."""
        self.stubborn = tape.pick(0, 30, 80)
        """The share that swallow a cancellation."""
        self.curious = tape.pick(0, 10, 50)
        """The share that ask a person."""
        self.hostile = tape.pick(0, 0, 10, 40)
        """The share that are given an odd argument. A third as many give a wrong output."""
        self.thrifty = tape.pick(0, 30, 90)
        """The share of `try` blocks that have a budget."""
        self.kinds = (*KINDS, *[tape.pick("parallel", "map", "wait", "loop", "subpipeline")] * 8)
        self.ids = count()
        self.subpipelines = {}

    def document(self):
        return {**self.routine(None, 0), "subpipelines": self.subpipelines}

    def routine(self, name, level):
        at = Where([], routine=name, level=level)
        end = self.terminal_node(at) if self.tape.chance(80) else None
        first = self.road(at, end, (1 if name else 2) + self.tape.below(3))
        if name and end is None:  # validation lets a caller ask only for what some terminal returns
            at.nodes.append({"id": "aside", "type": "terminal", "artifacts": ["a"]})
        variables = {"a": self.tape.below(4), "b.$": "vars.a + 1", "t": "", "l": [], "fuel": 2}
        self.add(at, "entry", variables=variables, next=first)
        types = {"a": "int", "l": "list<any>"} if self.tape.chance(15) else {}
        return {"nodes": at.nodes[::-1], "variables": types}

    def road(self, at, next, length=None):
        """Some nodes that lead to `next`, and the id of the first."""
        for _ in range(length or self.tape.pick(1, 1, 2, 3)):
            self.room -= 1
            kind = self.tape.pick(*self.kinds) if self.room > 0 and at.level < 4 else "stage"
            next = getattr(self, kind)(at._replace(level=at.level + 1), next)
            if self.room <= 0:
                break
        return next

    def name(self, prefix):
        return f"{prefix}{next(self.ids)}"

    def add(self, at, type, id=None, **fields):
        node = {"id": id or self.name(type), "type": type, **fields}
        if self.tape.chance(5):
            node["expose"] = {self.tape.pick("t", "l", "unset"): at.notes[0]}
        at.nodes.append(node)
        return node["id"]

    def retry(self, percent):
        retriers = []
        while len(retriers) < 2 and self.tape.chance(percent):
            retrier = {
                "error_equals": self.tape.pick(*ERRORS),
                "max_attempts": self.tape.pick(2, 3, 1),
                "interval_seconds": self.tape.pick(0, 0.05, 0.25),
            }
            retriers.append(retrier)
        return retriers

    def test(self, at):
        number = self.tape.pick("a", "b")
        return self.tape.pick(f"vars.{number} % 2 == 0", f"vars.{number} > 3", "true", "false")

    # Stages.

    def stage(self, at, next):
        tape = self.tape
        stage = tape.pick(*["ProofPaid"] * 5, "ProofFree", "ProofPatient", "ProofOnce")
        const = {"script": self.script(stage)}
        if tape.chance(15):
            const["tokens.$"] = "vars.a % 7"
        else:
            const["tokens"] = tape.pick(*AMOUNTS)
        if tape.chance(self.stubborn):
            const["linger"] = tape.pick(0.1, 0.5, 3)
            const["late"] = tape.pick(None, None, 0, 3 if self.greedy else None)
        variables = {"given": tape.pick("a", "b")}
        if self.hostile and tape.chance(self.hostile):
            name = tape.pick(*ODD_ARGUMENTS)
            for bucket, key in ((const, name), (const, f"{name}.$"), (variables, name)):
                bucket.pop(key, None)
            # Behind a variable that no answer sets, or it would be refused before a run met it.
            const[f"{name}.$"] = f"[{tape.pick(*ODD_ARGUMENTS[name])}, 0][vars.fuel - vars.fuel]"
        target = tape.pick(*at.numbers)
        outputs = tape.pick({"value": target}, {f"{target}.$": "(output.value + vars.b) % 7"}, {})
        return self.add(
            at,
            "stage",
            stage=stage,
            arguments={"const": const, "vars": variables},
            outputs=outputs,
            consume=[tape.pick(*at.notes)] if tape.chance(8) else [],
            retry=self.retry(35),
            next=next,
        )

    def script(self, stage):
        tape = self.tape
        shares = tape.pick((), (1,), (0.5,), (0,), (0.5, 0.5), (0.1, 0.2, 0.7))
        script = [["charge", share] for share in shares if stage != "ProofFree"]
        extras = []
        if tape.chance(70):
            extras.append(["sleep", tape.pick(0, 0.01, 0.3)])
        if self.greedy and tape.chance(50):
            extras.append(
                ["overcharge", tape.pick("tokens", "calls", "pages"), tape.pick(*AMOUNTS)]
            )
        if tape.chance(self.curious):
            extras.append(["ask", tape.pick("answered", "answered", "ignored", "impatient")])
            extras.append(["sleep", 0.1])
        if tape.chance(self.trouble):
            extras.append([tape.pick("fail", "fail", "hang"), tape.pick(100, 60, 30)])
        if self.hostile and tape.chance(self.hostile / 3):
            extras.append(["return", tape.pick(*WRONG_OUTPUTS)])
        for extra in extras:
            script.insert(tape.below(len(script) + 1), extra)
        return script

    def builtin(self, at, next):
        text, items = at.notes
        literal = self.tape.pick(*LITERALS)
        stage, const, outputs = self.tape.pick(
            ("SetValueStage", {"value": literal}, {"value": text}),
            ("SetValueStage", {"value.$": "[vars.?t.orValue(1), vars.a]"}, {"value": text}),
            (
                "AppendListStage",
                {"list.$": "vars.?l.orValue([])", "value": literal},
                {"list": items},
            ),
            ("SleepStage", {"seconds": 0.2}, {}),
            ("AssertStage", {"condition": "vars.n != 1", "n.$": "vars.a"}, {}),
        )
        return self.add(
            at, "stage", stage=stage, arguments={"const": const}, outputs=outputs, next=next
        )

    def assign(self, at, name, source, next):
        arguments, outputs = {"const": {"value.$": source}}, {"value": name}
        return self.add(
            at, "stage", stage="SetValueStage", arguments=arguments, outputs=outputs, next=next
        )

    # Choices, cycles and endings.

    def aside(self, at, next):
        """Where a choice may lead: a road of its own, straight on, nowhere, or out of its block."""
        way = self.tape.pick("road", "road", "next", "next", "exit", "exit", "end")
        if way == "exit" and at.exits:
            return self.tape.pick(*at.exits)
        return self.road(at, next) if way == "road" else None if way == "end" else next

    def condition(self, at, next):
        ways = {"then": self.road(at, next), "else": self.aside(at, next)}
        return self.add(at, "condition", condition=self.test(at), **ways)

    def switch(self, at, next):
        cases = [{"when": self.test(at), "next": self.aside(at, next)} for _ in range(2)]
        return self.add(at, "switch", cases=cases, default=self.aside(at, next))

    def loop(self, at, next):
        turns, head = self.name("turns"), self.name("again")
        test = "true" if self.tape.chance(8) else f"vars.{turns} < {self.tape.pick(2, 3)}"
        body = self.road(at._replace(exits=(*at.exits, next)), head)
        body = self.assign(at, turns, f"vars.{turns} + 1", body)
        self.add(at, "condition", head, condition=test, then=body, **{"else": next})
        return self.assign(at, turns, "0", head)

    def terminal(self, at, next):
        ways = {"then": self.terminal_node(at), "else": next}
        return self.add(at, "condition", condition=self.test(at), **ways)

    def terminal_node(self, at):
        id = self.name("terminal")
        return self.add(at, "terminal", id, result={"at": id}, artifacts=["a", "t"])

    def wait(self, at, next):
        input, fields = self.tape.pick("answered", "answered", "answered", "ignored"), {}
        if input == "ignored" or self.tape.chance(30):
            fields = {"timeout": 5 if input == "ignored" else "7d"}
            fields["on_timeout"] = self.road(at, next, 1) if next is None else next
        target = self.tape.pick(*at.numbers)
        outputs = self.tape.pick({"value": target}, {f"{target}.$": "(output.value + vars.a) % 7"})
        return self.add(at, "wait", input=input, outputs=outputs, next=next, **fields)

    def sleep(self, at, next):
        time = self.tape.pick(
            {"for": 0.2},
            {"for": "3s"},
            {"for.$": "vars.a % 3"},
            {"until.$": "now() + duration('2s')"},
            {"until.$": "now() - duration('1h')"},
        )
        return self.add(at, "sleep", next=next, **time)

    # Blocks.

    def parallel(self, at, next):
        branches = []
        for index in range(self.tape.pick(2, 2, 3, 1)):
            own = at._replace(exits=())
            if index and not self.tape.chance(5):
                own = own._replace(
                    numbers=(self.name("n"),), notes=(self.name("t"), self.name("l"))
                )
            entry = self.road(own, self.tape.pick(None, next))
            branches.append(self.tape.pick(entry, {"id": f"b/{index}", "entry": entry}))
        return self.add(at, "parallel", branches=branches, next=next, **self.fan_options())

    def map(self, at, next):
        items = self.tape.pick(
            "[1, 2]", "[0, 1, 2]", "[]", "[3, 1, 4, 1, 5]", "[vars.a, vars.b]",
            "[1, 2, 3].filter(x, x <= vars.a)",
        )  # fmt: skip
        return self.add(
            at,
            "map",
            items=items,
            body=self.road(Where(at.nodes, routine=at.routine, level=at.level), None),
            item_var=self.tape.pick("a", "item"),
            index_var=self.tape.pick(None, "b"),
            collect=self.tape.pick({}, {"a": at.notes[1]}, {"b": at.notes[1]}, {"t": at.notes[1]}),
            mode=self.tape.pick("sequential", "parallel", "parallel"),
            next=next,
            **self.fan_options(),
        )

    def fan_options(self):
        return {"cancel_on_error": self.tape.chance(55), "retry": self.retry(15)}

    def guard(self, at, next):
        id = self.name("try")
        inside = at._replace(exits=(*at.exits, next))
        trouble, self.trouble = self.trouble, 60
        body = self.road(inside, self.tape.pick(None, next))
        self.trouble, handlers = trouble, []
        for _ in range(self.tape.pick(1, 1, 2)):
            end = self.tape.pick(None, next, None, next, None, next, id)
            handler = {
                "error_equals": self.tape.pick(*ERRORS),
                "next": self.road(inside, end, 1) if self.tape.chance(60) else end,
                "result_var": self.tape.pick(None, at.notes[0]),
            }
            handlers.append(handler)
        fields = {"body": body, "except": handlers, "retry": self.retry(20), "next": next}
        if self.tape.chance(self.thrifty):
            fields["budget"] = self.tape.pick(*BUDGETS)
        return self.add(at, "try", id, **fields)

    def agent(self, at, next):
        budget = self.tape.pick(*BUDGETS) if self.tape.chance(self.thrifty) else {}
        return self.add(at, "agent", budget=budget, **agent_fields(self, at, next))

    def subpipeline(self, at, next):
        if at.routine and self.tape.chance(50):
            return self.recursion(at, next)
        name = self.name("sub")
        self.subpipelines[name] = self.routine(name, at.level)
        return self.call(at, name, {"a": "b"}, next)

    def recursion(self, at, next):
        left = self.name("left")
        call = self.call(at, at.routine, {"a": "b", "fuel": left}, next)
        ways = {"then": self.assign(at, left, "vars.fuel - 1", call), "else": next}
        return self.add(at, "condition", condition="vars.fuel > 0", **ways)

    def call(self, at, name, inputs, next):
        return self.add(
            at,
            "subpipeline",
            subpipeline_id=name,
            inputs=inputs,
            artifact_outputs={at.numbers[0]: "a"} if self.tape.chance(40) else {},
            result_output=self.tape.pick(None, at.notes[0]),
            retry=self.retry(15),
            next=next,
        )
