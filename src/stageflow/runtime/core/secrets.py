"""A run's secrets, and how their values are kept out of what the run reports."""

import json
from collections.abc import Mapping
from itertools import repeat
from typing import Any, Final
from urllib.parse import quote, quote_plus

from stageflow.exceptions import StageContractError
from stageflow.values import Pulse, freeze, to_json

MASK: Final = "***"


class Secrets:
    def __init__(self, secrets: Mapping[str, str]) -> None:
        self._values = dict(secrets)
        spellings: set[str] = set()
        for name, value in secrets.items():
            if not isinstance(value, str):
                raise TypeError(f"secret '{name}' must be a string")
            spellings |= _spellings(value)
        # Longest first, so that a secret that contains another leaves nothing behind.
        self._spellings = sorted(spellings - {""}, key=len, reverse=True)

    def __bool__(self) -> bool:
        return bool(self._spellings)

    def get(self, name: str) -> str:
        if name not in self._values:
            raise StageContractError(f"the host gave this run no secret '{name}'")
        return self._values[name]

    def mask(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, MASK)
        return text

    def mask_all(self, value: Any, pulse: Pulse) -> Any:
        """`value`, frozen, with every string in it masked."""
        if isinstance(value, str):
            return self.mask(value)
        if isinstance(value, Mapping):
            keys = map(self.mask_all, pulse.over(value), repeat(pulse))
            members = map(self.mask_all, value.values(), repeat(pulse))
            return freeze(dict(zip(keys, members, strict=True)))
        if isinstance(value, (list, tuple)):
            return freeze([*map(self.mask_all, pulse.over(value), repeat(pulse))])
        if isinstance(value, bytes):
            return self.mask(value.decode(errors="surrogateescape")).encode(
                errors="surrogateescape"
            )
        if isinstance(value, (BaseException, set, frozenset)):  # would print what it holds
            return self.mask(str(value))
        return value


def _spellings(value: str) -> set[str]:
    """The ways in which error texts usually quote a value."""
    raw = value.encode(errors="backslashreplace")
    quoted = {repr(value)[1:-1], json.dumps(value)[1:-1], repr(raw)[2:-1]}
    return {value, value.strip(), quote(raw), quote_plus(raw), to_json(raw), *quoted}


NO_SECRETS: Final = Secrets({})
