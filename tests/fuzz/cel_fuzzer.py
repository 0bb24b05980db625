"""Fuzz CEL: python -m tests.fuzz.cel_fuzzer {parser,evaluator} SECONDS [SEED]

Only StageFlow's own errors may come out, a result holds none of the evaluator's own classes, a
host object is never touched, and the same evaluation always costs the same.
"""

import random
import sys
import time
from datetime import UTC, datetime, timedelta, timezone
from enum import IntEnum, StrEnum
from types import MappingProxyType
from typing import Any

from stageflow import cel
from stageflow.cel.containers import LOOPS
from stageflow.cel.functions import FUNCTIONS
from stageflow.exceptions import BudgetExceeded, ExpressionError
from stageflow.values import SCALARS, FrozenDict, FrozenList, freeze
from tests.support.hosts import Tripwire

LIMIT = 200_000

Color = StrEnum("Color", ["red"])
Level = IntEnum("Level", ["low"])
PLAIN = {
    "big": 10**5000,
    "nan": float("nan"),
    "text": "ab " * 500,
    "half": "\ud800",
    "xs": list(range(40)),
    "mixed": [1, True, 1.0, "a", None, b"a", [], {}, (1,), Tripwire(), Color.red, Level.low],
    "m": {"a": {"b": [1]}, "s": "x", 1: 2, False: 3, 2.5: 4, None: 5, (1,): 6},
    "early": datetime.min.replace(tzinfo=timezone(timedelta(hours=5))),
    "late": datetime.max,
    "now": datetime(2030, 1, 1, tzinfo=UTC),
    "span": timedelta.max,
    "host": Tripwire(),
    "color": Color.red,
    "level": Level.low,
    "unsigned": cel.UInt(-1),
}
BINDINGS = {"vars": MappingProxyType(freeze(PLAIN)), "raw": PLAIN, "item": Tripwire()}

LEAVES = {
    "int": "0 1 -1 2 64 1000 9223372036854775807 -9223372036854775808 vars.big vars.level",
    "uint": "0u 1u 18446744073709551615u vars.unsigned",
    "double": "0.0 -0.0 1.0 2.5 1e308 -1e308 5e-324 (1.0/0.0) vars.nan",
    "bool": "true false",
    "null_type": "null",
    "string": (
        "'' 'a' '1' '-' 'я😀' '{0}' '%s' '%d%x' '%.3f%e' '%b%o' '%' '1h' '-1.5ns' '+01:00' '(a|b)*'"
        " 'UTC' '../x' '1e999' 'YQ' r'\\pL{9}' '0001-01-01T00:00:00+01:00' '2030-01-31T09:00:00Z'"
        " vars.text vars.half vars.color"
    ),
    "bytes": "b'' b'a' b'\\xff'",
    "list": "[] [1] ['a','b'] [vars.big] [vars.nan] vars.xs vars.mixed raw.mixed",
    "map": "{} {true:1,1:2} vars vars.m raw raw.m",
    "timestamp": "timestamp(0) timestamp(-62135596800) vars.early vars.late vars.now",
    "duration": "duration('1ns') duration('-2562047h') vars.span",
    "optional_type": "optional.none() vars.?m vars.?xs",
    "view": "vars",
    "joined": "(vars.xs+[x])",
    "other": "x y x y item vars.host int nothing vars.nothing",
}
PIECES = [
    *"()[]{}.,:?!-+*/%<>=&|`'\"\\\n\t _0123456789exurbR\x00\ud800я😀\ufeff",
    *["'''", '"""', "//", "0x", "\\u", "\\U0011", " in ", "has(", "cel.bind(", ".?", "[?", "if"],
]


class Generator(random.Random):
    """Expressions that mostly have the right types, so that they get past the overload check."""

    def leaf(self, kind: str) -> str:
        if kind not in LEAVES or self.random() < 0.05:
            kind = self.choice(list(LEAVES))
        return self.choice(LEAVES[kind].split())

    def expression(self, depth: int, kind: str = "any") -> str:
        if depth <= 0 or self.random() < (0.2 if kind == "any" else 0.7):
            return self.leaf(kind)
        return self.choice([self.call, self.call, self.loop, self.form])(depth - 1)

    def call(self, depth: int) -> str:
        (name, has_target, _), function = self.choice(list(FUNCTIONS.items()))
        kinds = self.choice(function.overloads).kinds
        parts = [f"({self.expression(depth, kind)})" for kind in kinds]
        if has_target:
            return f"{parts[0]}.{name}({', '.join(parts[1:])})"
        if name == "in" or not name[0].isalpha():
            return f" {name} ".join(parts) if parts[1:] else name + parts[0]
        return f"{name}({', '.join(parts)})"

    def loop(self, depth: int) -> str:
        name = self.choice(list(LOOPS))
        count, variables = self.choice(list(LOOPS[name].shapes.items()))
        bodies = [self.expression(depth) for _ in range(count - variables)]
        target = self.expression(depth, self.choice(["list", "map"]))
        return f"({target}).{name}({', '.join(['x', 'y'][:variables] + bodies)})"

    def form(self, depth: int) -> str:
        forms = (
            "[#,#] [?#] {#:#} {?#:#} {'a':#} #[#] #[?#] #.a #.?a has(#.a) #||# #&&# #?#:# #==#"
            " cel.bind(x,#,#) #.or(#) #.orValue(#) #.optMap(x,#) #.optFlatMap(y,#) math.least(#,#)"
            " [#].map(x,[x,x]) [#].map(x,x+x) '%s'.format([#])"
        )
        first, *rest = self.choice(forms.split()).split("#")
        return first + "".join(f"({self.expression(depth)}){piece}" for piece in rest)

    def mangled(self) -> str:
        source = self.expression(3)
        for _ in range(self.randint(1, 4)):
            start = self.randint(0, len(source))
            end = start + self.randint(0, 6)
            piece = self.choice([self.choice(PIECES), source[start:end], ""])
            source = source[:start] + piece * self.choice([1, 1, 1, 2, 300]) + source[end:]
        return source


def check_result(value: Any) -> None:
    if type(value) is FrozenDict:
        assert all(type(key) in SCALARS | {cel.UInt, tuple} for key in value)
        value = freeze(list(value.values()))
    if type(value) is FrozenList:
        for member in value:
            check_result(member)
    else:
        assert type(value) in SCALARS | {cel.UInt, cel.Type, Tripwire, Color, Level}, type(value)


def attempt(program: cel.Program) -> tuple[str, int]:
    allowance = cel.Allowance(LIMIT)
    try:
        check_result(program.evaluate(BINDINGS, allowance))
        outcome = "value"
    except ExpressionError as error:
        assert len(str(error)) < 1000 and str(error).isprintable()
        outcome = "error"
    except BudgetExceeded as stop:
        assert stop.meter == "expression_cost" and stop.spent > LIMIT
        outcome = "stopped"
    assert allowance.peak <= LIMIT
    return outcome, allowance.peak


def check(source: str) -> str:
    """What came of `source`: `refused`, `value`, `error` or `stopped`."""
    try:
        program = cel.compile(source)
        first = attempt(program)
        assert attempt(program) == first
    except cel.CompileError as error:
        assert 0 <= error.offset <= len(source) and len(str(error)) < 1000
        return "refused"
    except BaseException as error:
        error.add_note(f"from {source!r}")
        raise
    return first[0]


def main(target: str, seconds: str, seed: str = "0") -> None:
    import resource
    from collections import Counter

    resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
    generator, outcomes, slowest = Generator(int(seed)), Counter(), (0.0, "")
    while (started := time.process_time()) < float(seconds):
        source = generator.mangled() if target == "parser" else generator.expression(5)
        outcomes[check(source)] += 1
        slowest = max(slowest, (time.process_time() - started, source))
    print(dict(outcomes), f"slowest {slowest[0]:.3f} s: {slowest[1][:200]!r}")


if __name__ == "__main__":
    main(*sys.argv[1:])
