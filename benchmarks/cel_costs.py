"""Worst time and memory for each unit that CEL charges: python -m benchmarks.cel_costs [WORD]

Every overload in the function table is called in a loop on awkward values of its types, and so
are the shapes of expression that are not functions. A unit should be about 50 ns or 16 bytes.
Exits 1 if anything takes over five times that. WORD keeps only the names that contain it.
"""

import random
import sys
import time
import tracemalloc
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import reduce
from itertools import count, product
from typing import Any, NamedTuple

from stageflow import cel
from stageflow.cel.functions import FUNCTIONS
from stageflow.exceptions import BudgetExceeded, ExpressionError
from stageflow.values import freeze, grow

MOST_NS, MOST_BYTES = 250, 80
UNITS_A_SAMPLE = 30_000
SAMPLES_AN_OVERLOAD = 400

VALUES = freeze(
    {
        "run": "a" * 2499,
        "long": "a" * 29_000,
        "huge": "a" * 400_000,
        "near": "a" * 600 + "b" + "a" * 600,
        "nearer": "a" * 49 + "b" + "a" * 49,
        "wide": "я" * 29_000,
        "wider": "a" * 29_000 + "😀",
        "spaces": "\u200a" * 29_000,
        "quotes": '"\n\\' * 10_000,
        "digits": "1." + "0123456789" * 3000,
        "zeros": "0" * 29_000,
        "clauses": "%s" * 1000,
        "decimals": "%.100f" * 1000,
        "parts": "1s" * 50,
        "data": b"a" * 29_000,
        "noise": b"\xff" * 29_000,
        "utf8": "aя😀".encode() * 4000,
        "giant": 10**3999,
        "ints": list(range(1000)),
        "doubles": [1.2345678901234567e300] * 1000,
        "words": ["word"] * 1000,
        "texts": ["a" * 29_000] * 50,
        "nested": [[]] * 1000,
        "records": [{"a": 1}] * 1000,
        "dates": [datetime(2030, 1, 1, tzinfo=UTC)] * 1000,
        "deep": reduce(lambda inner, _: [inner], range(150), []),
        "names": {f"k{n}": n for n in range(1000)},
        "numbered": {n << 40: n for n in range(1000)},
        "host": object(),
    }
)
VALUES = {**VALUES, "grown": grow(VALUES["ints"], freeze([1]))}


def _samples(literals: str, variables: str = "") -> list[str]:
    return literals.split() + [f"v.{name}" for name in variables.split()]


SAMPLES = {
    "int": _samples("-1 3 9223372036854775807", "giant"),
    "uint": _samples("3u 18446744073709551615u"),
    "double": _samples("2.5 1.2345678901234567e300 5e-324"),
    "bool": ["true"],
    "null_type": ["null"],
    "string": _samples(
        "'' 'a' '2030-01-31T09:00:00.123456789+01:00' 'America/St_Johns' '+01:00'",
        "run long huge near nearer wide wider spaces quotes digits zeros clauses decimals parts",
    ),
    "bytes": _samples("b'a'", "data noise utf8"),
    "list": _samples("[] [1]", "ints doubles words texts nested records dates deep"),
    "map": _samples("{}", "names numbered"),
    "timestamp": ["timestamp(1900000000)", "v.dates[0]"],
    "duration": ["duration('-90.5s')"],
    "optional_type": ["optional.none()", "optional.of(v.ints)"],
    "view": ["v.names"],
    "joined": ["v.ints + [1]"],
    "grown": ["v.grown"],
}
SAMPLES["any"] = [
    *_samples("1 2.5 'a' null int [1] timestamp(0) optional.of(1)", "host huge long dates[0]"),
    *_samples("", "ints texts nested records dates deep names numbered"),
]

SHAPES = {
    "empty loop": "v.ints.all(x, true)",
    "loops over little": "[1].all(x, [1].exists(y, [].map(z, z) == []))",
    "loop over a map": "v.names.all(k, x, true)",
    "filter": "v.ints.filter(x, true)",
    "exists_one": "v.ints.exists_one(x, true)",
    "transformMap": "v.numbered.transformMap(k, x, x)",
    "transformMapEntry": "v.ints.transformMapEntry(i, x, {x: i})",
    "list literal": "[t, t, [t], [t]]",
    "map literal": "{'a': t, true: t, 1: {}}",
    "optional entries": "[?optional.of(t), ?v.?missing]",
    "select": "v.names.k1",
    "index": "v.ints[1] + v.names['k1'] + v.numbered[0] + v['giant']",
    "has": "has(v.names.k1) && has(v.ints)",
    "optional chain": "v.?names.k1.optMap(x, x).or(v.?ints).orValue(1)",
    "bind": "cel.bind(x, 1 / 0, x || x || x || x)",
    "logic": "t == 0 && true && true && (false || false || true) ? 1 : 2",
    "absorbed errors": " || ".join(["v.missing", "nothing", "unknown()", "1 + ''"] * 10),
    "an error from deep": "-" * 200 + "v.missing",
    "unbound path": "nothing" + ".field" * 200,
    "joined": "(v.ints + v.ints)[0]",
}

RESULTS = {
    "shared lists": "[1]" + ".map(x, [x, x])" * 40,
    "shared text": "[v.quotes]" + ".map(x, [x, x])" * 40,
    "doubled list": "[[1.2345678901234567e300]]" + ".map(x, x + x)" * 15,
    "doubled text": "['я\\x00']" + ".map(x, x + x)" * 18,
    "small lists": "v.ints.map(x, [x])",
    "small maps": "v.ints.map(x, {'a': x})",
    "timestamps": "v.ints.map(x, timestamp(x))",
    "long integers": "v.ints.map(x, v.giant)",
    "appended": "v.ints + [1]",
}

_COINS = "".join(random.Random(0).choices("ab", k=20_000))
PATTERNS = {
    "many states": ("[ab]*a[ab]{200}c", _COINS),
    "few states": ("a[ab]{20}c", _COINS),
    "nested stars": ("(?:(?:a*b*)*a){100}c", _COINS),
    "letters": (r"\pL*я\pL{20}!", _COINS.replace("a", "я").replace("b", "語")[:3000]),
    "any character": ("я.{100}!", _COINS.replace("a", "я").replace("b", "語")[:3000]),
    "compile letters": (r"\pL{50}", ""),
    "compile folded classes": (r"(?i)" + r"[\pL\PN]{0}" * 100, ""),
    "compile folded ranges": ("(?i)" + r"[A-\x{10ffff}]{0}" * 100, ""),
    "compile folded negations": ("(?i)" + r"\W\S\D" * 100, ""),
    "compile optionals": ("(?:a?){1000}" * 10, ""),
    "compile ranges": ("a{0,1000}" * 20, ""),
    "compile nothing": ("(?:){1000}" * 100, ""),
    "compile alternatives": ("|".join("a" * n + "b" for n in range(130)), ""),
    "compile too large": (r"\pL{1000}", ""),
    "compile far too large": ("a{0,1000}" * 1000, ""),
    "compile small": ("a+b", "aab"),
}


class Figure(NamedTuple):
    each_unit: float
    source: str


def spend(program: cel.Program, bindings: dict[str, Any]) -> int:
    allowance = cel.Allowance(2_000_000)
    with suppress(ExpressionError, BudgetExceeded):
        program.evaluate(bindings, allowance)
    return allowance.peak


def nanoseconds(program: cel.Program, bindings: Iterator[dict[str, Any]]) -> float:
    """The best of a few runs. One that is well within bounds is not run again."""
    best = float("inf")
    for _ in range(4):
        arguments, started = next(bindings), time.thread_time_ns()
        units = spend(program, arguments)
        best = min(best, (time.thread_time_ns() - started) / units)
        if best < 50:
            break
    return best


def memory(program: cel.Program, bindings: dict[str, Any]) -> float:
    tracemalloc.start()
    units = spend(program, bindings)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return max(peak - 4000, 0) / units  # less the evaluation itself and an error's frames


def in_a_loop(body: str, arguments: tuple[str, ...] = ()) -> tuple[Figure, Figure]:
    def around(loop: str) -> cel.Program:
        for name, value in zip("abcd", arguments, strict=False):
            loop = f"[{value}].all({name}, {loop})"
        return cel.compile(loop)

    timed = around(f"turns.exists(t, ({body}) == null)")
    once, twice = (spend(timed, {"v": VALUES, "turns": [0] * n}) for n in (1, 2))
    turns = UNITS_A_SAMPLE // (twice - once) + 1 if twice > once else 1
    each_ns = nanoseconds(timed, ({"v": VALUES, "turns": [0] * turns} for _ in count()))
    kept = around(f"turns.map(t, {body}) == null")
    each_byte = memory(kept, {"v": VALUES, "turns": [0] * min(turns, 200)})
    source = " ".join(arguments) or body
    return Figure(each_ns, source), Figure(each_byte, source)


def call_text(name: str, has_target: bool, arity: int) -> str:
    names = list("abcd"[:arity])
    if has_target:
        return f"a.{name}({', '.join(names[1:])})"
    if name == "in" or not name[0].isalpha():
        return f"a {name} b" if arity == 2 else f"{name}a"
    return f"{name}({', '.join(names)})"


def function_cases() -> Iterator[tuple[str, str, tuple[str, ...]]]:
    for key, function in FUNCTIONS.items():
        for overload in function.overloads:
            choices = list(product(*(SAMPLES[kind] for kind in overload.kinds)))
            random.Random(0).shuffle(choices)
            choices.sort(key=lambda arguments: len(set(arguments)) > 1)  # equal ones are dearest
            for arguments in choices[:SAMPLES_AN_OVERLOAD]:
                yield overload.signature, call_text(*key), arguments


def whole(source: str, bindings: Iterator[dict[str, Any]]) -> tuple[Figure, Figure]:
    program = cel.compile(source)
    return Figure(nanoseconds(program, bindings), ""), Figure(memory(program, next(bindings)), "")


def measure(word: str) -> Iterator[tuple[str, tuple[Figure, Figure]]]:
    for name, body, arguments in [*function_cases(), *((*shape, ()) for shape in SHAPES.items())]:
        if word in name:
            yield name, in_a_loop(body, arguments)
    for name, source in RESULTS.items():
        if word in f"result: {name}":
            yield f"result: {name}", whole(source, ({"v": VALUES} for _ in count()))
    for name, (pattern, text) in PATTERNS.items():
        if word in f"regex: {name}":
            # A new pattern each time, so that no cache helps. RE2's own memory is capped apart.
            fresh = ({"text": text, "pattern": f"{pattern}(?P<n{n}>)"} for n in count())
            yield f"regex: {name}", whole("text.matches(pattern)", fresh)


def main(word: str = "") -> bool:
    times: dict[str, Figure] = {}
    sizes: dict[str, Figure] = {}
    for name, (each_ns, each_byte) in measure(word):
        times[name] = max(times.get(name, each_ns), each_ns)
        sizes[name] = max(sizes.get(name, each_byte), each_byte)
    for unit, worst in (("ns", times), ("bytes", sizes)):
        ranked = sorted(worst.items(), key=lambda item: item[1], reverse=True)
        median = ranked[len(ranked) // 2][1].each_unit
        print(f"Worst {unit} for each unit, of {len(ranked)} (median {median:.0f}):")
        for name, figure in ranked[:25]:
            print(f"{figure.each_unit:8.0f}  {name:46} {figure.source[:60]}")
    return max(times.values())[0] <= MOST_NS and max(sizes.values())[0] <= MOST_BYTES


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
