"""What other languages call CEL's functions, for a hint."""

from typing import Final

_ELSEWHERE: Final = {
    "size": ("len", "length", "count"),
    "string": ("str", "toString"),
    "double": ("float", "number", "parseFloat"),
    "int": ("parseInt",),
    "contains": ("includes",),
    "exists": ("any", "some"),
    "all": ("every",),
    "lowerAscii": ("lower", "toLower", "toLowerCase"),
    "upperAscii": ("upper", "toUpper", "toUpperCase"),
    "trim": ("strip",),
    "math.greatest": ("max", "math.max"),
    "math.least": ("min", "math.min"),
    **{f"math.{name}": (name,) for name in ("abs", "round", "floor", "ceil", "sqrt")},
}
_HERE: Final = {other: name for name, others in _ELSEWHERE.items() for other in others}


def counterpart(name: str) -> str | None:
    """The function that does here what `name` does elsewhere."""
    return _HERE.get(name)
