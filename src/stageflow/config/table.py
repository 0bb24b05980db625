"""Reading typed values from a table of the configuration."""

from collections.abc import Collection
from math import inf
from typing import Any, Final

from stageflow.config.errors import ConfigError, near_miss

_LARGEST: Final = 2**63 - 1


class Table:
    """A TOML table that knows its place, so that every complaint can name the key."""

    def __init__(
        self, values: dict[str, Any], place: str = "", top_keys: Collection[str] = ()
    ) -> None:
        self.values = values
        self.place = place
        self._top_keys = top_keys
        self._own_keys: Collection[str] = ()

    def error(self, key: str, message: str) -> ConfigError:
        if self.place and key in self._top_keys and key not in self._own_keys:
            message = "this key belongs above the first [table]"
        return ConfigError(f"{self.place}{key}: {message}")

    def only(self, *known: str) -> None:
        self._own_keys = known
        for key in self.values:
            if key not in known:
                meant = near_miss(key, known, 0.6)
                hint = f"did you mean {meant!r}?" if meant else f"known: {', '.join(known)}"
                raise self.error(key, f"unknown key ({hint})")

    def get(self, key: str, kinds: tuple[type, ...], wanted: str) -> Any:
        value = self.values.get(key)
        if value is not None and type(value) not in kinds:
            raise self.error(key, f"expected {wanted}, got {value!r:.60}")
        return value

    def text(self, key: str) -> str | None:
        value: str | None = self.get(key, (str,), "a string")
        return value

    def texts(self, key: str) -> tuple[str, ...]:
        values = self.get(key, (list,), "a list of strings") or ()
        if not all(isinstance(value, str) and value for value in values):
            raise self.error(key, f"expected a list of strings, got {values!r:.60}")
        return tuple(values)

    def number(self, key: str, least: int, *, whole: bool = False) -> Any:
        wanted = f"a {'whole ' if whole else ''}number of {least} or more"
        value = self.get(key, (int,) if whole else (int, float), wanted)
        if value is not None and not least <= value < inf:
            raise self.error(key, f"expected {wanted}, got {value}")
        if value is not None and value > _LARGEST:
            raise self.error(key, f"expected at most {_LARGEST:,}")
        return value

    def table(self, key: str) -> "Table":
        values = self.get(key, (dict,), "a table") or {}
        return Table(values, f"{self.place}{key}.", self._top_keys)
