"""A run's secrets, and how their values are kept out of its frames and what it reports."""

import json
import re
from collections.abc import Iterable, Mapping
from operator import is_
from typing import Any, Final
from urllib.parse import quote, quote_plus

from stageflow.exceptions import StageContractError
from stageflow.values import Pulse, freeze, to_json
from stageflow.values.encoding import is_textual

MASK: Final = "***"
_NUMBER: Final = re.compile(r"[-+]?([0-9]{1,300}(?:\.[0-9]*)?)")
_FEWEST_DIGITS: Final = 4
"""A shorter number hides nothing, and would mask ordinary counts."""
_PRINTED: Final = (BaseException, set, frozenset, bytearray)
"""These would print what they hold."""


class Secrets:
    def __init__(self, secrets: Mapping[str, str]) -> None:
        self._values = dict(secrets)
        # In the order given, or a tenant could choose a secret that overlaps one of the host's,
        # and read what is left of that. But before any that it contains, so that none of it stays.
        self._spellings: list[str] = []
        for name, value in secrets.items():
            if not isinstance(value, str):
                raise TypeError(f"secret '{name}' must be a string")
            for spelling in sorted(_spellings(value) - {"", *self._spellings}):
                inside = (n for n, other in enumerate(self._spellings) if other in spelling)
                self._spellings.insert(next(inside, len(self._spellings)), spelling)
        self._numbers = {number for value in secrets.values() for number in _numbers(value)}
        self.has_any = bool(self._spellings)

    def get(self, name: str) -> str:
        if name not in self._values:
            raise StageContractError(f"there is no secret '{name}': it has not been set")
        return self._values[name]

    def require(self, names: Iterable[str]) -> None:
        for name in names:
            self.get(name)

    def mask(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, MASK)
        return text

    def mask_all(self, value: Any, pulse: Pulse, clean: Iterable[Any] = ()) -> Any:
        """A frozen `value` with every secret in it masked. Parts may be known to be `clean`."""
        if not self.has_any:
            return value
        return self._masked(value, pulse, {id(part): part for part in clean})

    def mask_each(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self.mask_all(value, Pulse(None)) for name, value in values.items()}

    def _masked(self, value: Any, pulse: Pulse, done: dict[int, Any]) -> Any:
        if value is None or isinstance(value, (int, float)):
            return MASK if value in self._numbers and id(value) not in done else value
        if id(value) in done:
            return done[id(value)]
        if isinstance(value, str):
            masked = self.mask(value)
            return value if masked == value else masked
        if isinstance(value, bytes):
            text = value.decode(errors="surrogateescape")
            return self.mask(text).encode(errors="surrogateescape") if self._in(text) else value
        if not isinstance(value, (list, tuple, Mapping)):
            is_shown = isinstance(value, _PRINTED) or is_textual(type(value))
            return self.mask(str(value)) if is_shown and self._in(str(value)) else value
        parts = [*value, *value.values()] if isinstance(value, Mapping) else value
        new = [self._masked(part, pulse, done) for part in pulse.over(parts)]
        if all(map(is_, new, parts)):
            done[id(value)] = value
        elif not isinstance(value, Mapping):
            done[id(value)] = freeze(new)
        else:
            done[id(value)] = freeze(dict(zip(new, new[len(value) :], strict=False)))
        return done[id(value)]

    def _in(self, text: str) -> bool:
        return any(spelling in text for spelling in self._spellings)


def _spellings(value: str) -> set[str]:
    """The ways in which error texts usually quote a value."""
    raw = value.encode(errors="backslashreplace")
    in_json = json.dumps(value)[1:-1]
    quoted = {repr(value)[1:-1], repr(raw)[2:-1], in_json, in_json.replace("/", "\\/")}
    return {value, value.strip(), quote(raw), quote_plus(raw), to_json(raw), *quoted}


def _numbers(value: str) -> set[float]:
    """What a stage gets by reading the value as a number."""
    if not (found := _NUMBER.fullmatch(value.strip())):
        return set()
    size = float(found[1])
    if len(repr(size).removesuffix(".0").replace(".", "").lstrip("0")) < _FEWEST_DIGITS:
        return set()
    sizes = {size, int(found[1])} if found[1].isdigit() else {size}
    return sizes | {-each for each in sizes}


NO_SECRETS: Final = Secrets({})
