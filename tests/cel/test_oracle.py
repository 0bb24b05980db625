"""Our CEL beside Google's, on generated expressions: the same value, or an error from both.

The grammar leaves out our departures from the standard, which docs/reference/expressions.md lists.
It also leaves out four things in which that library differs: it refuses a `substring` whose end is
the string's, pads a fraction of a second with zeros, lets `int` pass over spaces, and takes the
Unix epoch for a zero value. Set STAGEFLOW_ORACLE_EXPRESSIONS to try more.
"""

import os
import random
import re
from datetime import datetime, timedelta
from functools import cache

import pytest
from cel_expr_python import cel as oracle
from cel_expr_python.ext import ext_bindings, ext_encoders, ext_math, ext_optional, ext_strings

from stageflow import cel
from stageflow.exceptions import ExpressionError

COUNT = int(os.environ.get("STAGEFLOW_ORACLE_EXPRESSIONS", "300"))
VARS = {"n": 3, "x": 2.5, "s": "Hello, мир", "xs": [3, 1, 2], "m": {"a": 1, "b": 2}, "none": None}

# `<kind>` stands for an expression of that kind. A kind's first line has its leaves.
GRAMMAR = {
    "int": r"""0; 1; 2; -1; 3; 7; 63; 64; -7; 0x1F; 9223372036854775807; -9223372036854775808;
        vars.n; vars.m.a
        <int> + <int>; <int> - <int>; <int> * <int>; <int> / <int>; <int> % <int>; -<int>
        size(<string>); size(<bytes>); <list>.size(); size(<map>); <list>[<int>]; <map>[<key>];
        <map>.a
        int(<double>); int(<uint>); int(<string>); int(<time>); <string>.indexOf(<string>)
        <string>.indexOf(<string>, <int>); <string>.lastIndexOf(<string>);
        <string>.lastIndexOf(<string>, <int>)
        math.abs(<int>); math.sign(<int>); math.least(<int>, <int>, <int>);
        math.greatest(<list> + [0])
        math.bitAnd(<int>, <int>); math.bitOr(<int>, <int>); math.bitXor(<int>, <int>);
        math.bitNot(<int>)
        math.bitShiftLeft(<int>, <int>); math.bitShiftRight(<int>, <int>); <bool> ? <int> : <int>
        <time>.getFullYear(); <time>.getMonth(<zone>); <time>.getDate(<zone>);
        <time>.getDayOfMonth()
        <time>.getDayOfWeek(<zone>); <time>.getDayOfYear(); <time>.getHours(<zone>);
        <time>.getMinutes(<zone>)
        <time>.getSeconds(); <time>.getMilliseconds(); <span>.getHours(); <span>.getMinutes();
        <span>.getSeconds()
        <optional>.orValue(<int>); <optional>.value(); cel.bind(v, <int>, v * v - <int>)""",
    "uint": r"""0u; 1u; 5u; 64u; 9223372036854775808u; 18446744073709551615u
        <uint> + <uint>; <uint> - <uint>; <uint> * <uint>; <uint> / <uint>; <uint> % <uint>
        uint(<int>); uint(<double>); uint(<string>); math.bitNot(<uint>); math.sign(<uint>)
        math.bitShiftLeft(<uint>, <int>); math.bitShiftRight(<uint>, <int>)""",
    "double": r"""0.0; -0.0; 0.5; -0.5; 1.0; 1.5; -2.5; 1e19; 9007199254740992.0; 1e308; 5e-324;
        vars.x
        <double> + <double>; <double> - <double>; <double> * <double>; <double> / <double>;
        -<double>
        double(<int>); double(<uint>); double(<string>); math.ceil(<double>); math.floor(<double>)
        math.round(<double>); math.trunc(<double>); math.abs(<double>); math.sign(<double>);
        math.sqrt(<double>)""",
    "bool": r"""true; false
        !<bool>; <bool> && <bool>; <bool> || <bool>; <bool> < <bool>; <any> == <any>; <any> != <any>
        <number> < <number>; <number> >= <number>; <number> == <number>; <string> < <string>;
        <bytes> <= <bytes>
        <time> < <time>; <span> > <span>; <list> == <list>; <map> == <map>; <number> in <list>;
        <key> in <map>
        <string>.contains(<string>); <string>.startsWith(<string>); <string>.endsWith(<string>)
        <string>.matches(<pattern>); has(<map>.a); bool(<string>); type(<any>) == type(<any>)
        <list>.all(v, 6 / v > <int>); <list>.exists(v, 6 / v > <int>);
        <list>.exists_one(v, v > <int>)
        <map>.all(k, k != <key>); math.isNaN(<double>); math.isInf(<double>);
        math.isFinite(<double>)
        <optional>.hasValue(); <optional> == <optional>;
        optional.ofNonZeroValue(<number>).hasValue()""",
    "string": r"""''; 'a'; 'aa'; 'a,b,,c'; '12'; '-3'; '1.5'; '1e3'; 'true'; ' Aя😀 ';
        "\t\u00e9\x41\n"; r'\d'; vars.s
        <string> + <string>; string(<int>); string(<uint>); string(<bool>); string(<bytes>)
        string(timestamp(<int>)); <string>.charAt(<int>); <string>.substring(<int>);
        (<string> + '....').substring(<small>, <small>)
        <string>.lowerAscii(); <string>.upperAscii(); <string>.trim(); <string>.reverse();
        strings.quote(<string>)
        <string>.replace(<string>, <string>); <string>.replace(<string>, <string>, <int>)
        <string>.split(<string>).join('|'); <string>.split(<string>, <int>).join('|');
        base64.encode(<bytes>)
        '%d,%s'.format([<int>, <string>]); '%.2f'.format([<double>]); '%e'.format([<double>])
        '%x %o %b'.format([<int>, <uint>, <int>]); '%X'.format([<string>]);
        '%s %s'.format([<list>, <map>])""",
    "bytes": r"""b''; b'a'; b'\xff\000'; b'я'
        <bytes> + <bytes>; bytes(<string>); base64.decode(base64.encode(<bytes>))""",
    "list": r"""[]; [0]; [1, 2, 3]; vars.xs
        [<int>, <int>]; <list> + <list>; [?<optional>, <int>]; <list>.map(v, v * <int>)
        <list>.filter(v, v < <int>); <list>.map(v, v > <int>, -v)""",
    "map": r"""{}; {'a': 1}; {'b': 2, 'a': 1}; vars.m
        {<key>: <int>, "c": <int>}; {?<key>: <optional>}""",
    "optional": r"""optional.none(); vars.m.?a; vars.m.?z
        optional.of(<int>); optional.ofNonZeroValue(<int>); <list>[?<int>]; <map>[?<key>];
        <optional>.or(<optional>)
        <optional>.optMap(v, v + <int>); <optional>.optFlatMap(v, <list>[?v])""",
    "time": r"""timestamp(0); timestamp('2024-02-29T23:59:59.5Z');
        timestamp('2030-03-31T01:30:00+02:00'); timestamp('9999-12-30T00:00:00Z')
        <time> + <span>; <time> - <span>; <span> + <time>; timestamp(<int>);
        timestamp(string(<time>))""",
    "span": r"""duration('0s'); duration('1h30m'); duration('-1.5s'); duration('250ms');
        duration('8760h')
        <span> + <span>; <span> - <span>; duration(string(<span>))""",
    "small": "-1; 0; 1; 2; 3",
    "key": "'a'; 'b'; 'z'",
    "zone": "'UTC'; 'Europe/Oslo'; 'America/St_Johns'; '+05:30'; '-02:30'; 'Nowhere'",
    "pattern": r"''; '^a+$'; r'\d'; '(?i)hello'; r'\pL\s'; '^.{4,5}$'; '('",
}  # fmt: skip
UNIONS = {
    "number": ["int", "uint", "double"],
    "any": ["int", "uint", "double", "bool", "string", "bytes", "list", "map", "time", "span"],
}
RESULTS = UNIONS["any"]


def generate(chance, kind, depth):
    kind = chance.choice(UNIONS.get(kind, [kind]))
    leaves, *forms = (
        re.split(r";\s+", line.strip()) for line in re.split(r"(?<!;)\n", GRAMMAR[kind])
    )
    if not (depth and forms) or chance.random() < 0.3:
        return chance.choice(leaves)
    form = chance.choice([form for line in forms for form in line])
    return re.sub(r"<(\w+)>", lambda hole: f"({generate(chance, hole[1], depth - 1)})", form)


@cache
def environment():
    extensions = [
        ext_bindings.ExtBindings(),
        ext_encoders.ExtEncoders(),
        ext_math.ExtMath(),
        ext_optional.ExtOptional(),
        ext_strings.ExtStrings(),
    ]
    return oracle.NewEnv(variables={"vars": oracle.Type.DYN}, extensions=extensions)


def theirs(source):
    result = environment().compile(source, disable_check=True).eval(data={"vars": VARS})
    return "an error" if result.type() == oracle.Type.ERROR else comparable(result.plain_value())


def ours(source):
    try:
        return comparable(cel.compile(source).evaluate({"vars": VARS}))
    except ExpressionError:
        return "an error"


def comparable(value):
    """Tells 1 from 1.0 and from true, and 0.0 from -0.0; and NaN equals itself."""
    if isinstance(value, list):
        return [*map(comparable, value)]
    if isinstance(value, dict):
        return {key: comparable(member) for key, member in value.items()}
    if isinstance(value, datetime | timedelta):
        return value
    if isinstance(value, bytes | bytearray):
        return bytes(value)
    return repr(int(value) if isinstance(value, cel.UInt) else value)


@pytest.mark.parametrize("kind", RESULTS)
def test_both_give_the_same(kind):
    chance = random.Random(kind)
    sources = sorted({generate(chance, kind, 3) for _ in range(COUNT)}, key=lambda s: (len(s), s))
    outcomes = [(source, ours(source), theirs(source)) for source in sources]
    assert [each for each in outcomes if each[1] != each[2]] == []
    assert sum(mine != "an error" for _, mine, _ in outcomes) > len(outcomes) / 3
