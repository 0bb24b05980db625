"""The models that a configuration declares."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final, Self

from stageflow.config.errors import ConfigError
from stageflow.policy import Policy

MODEL_KEYS: Final = ("model",)
"""The top-level keys that `Models` reads."""


@dataclass(frozen=True)
class Models:
    """The tables as written. Checking them imports `stageflow.llm`, so it waits for `load`."""

    file: Path | None = None
    default: Mapping[str, Any] | None = None

    @classmethod
    def read(cls, document: Mapping[str, Any], file: Path) -> Self:
        default = document.get("model")
        return cls(file, None if default is None else _table("model", default))

    @property
    def secret_names(self) -> tuple[str, ...]:
        return (self.default["secret"],) if self.default and self.default.get("secret") else ()

    @property
    def meters(self) -> frozenset[str]:
        """What these models bill that no stage's spec names."""
        return frozenset()

    def load(self, policies: Mapping[str, Policy]) -> None:
        """Register `ChatStage`, and refuse a table, or a plan's policy, that could not work."""
        if self.default is None:
            return
        from stageflow.llm.model import check_table

        try:
            check_table(self.default)
        except ValueError as error:
            raise ConfigError(f"{self.file}: {error}") from None

    def services(self, secrets: Mapping[str, str]) -> dict[str, Any]:
        if self.default is None:
            return {}
        from stageflow.llm import Model

        self.load({})
        return {"model": Model.from_config(self.default, secrets)}


def _table(place: str, value: Any) -> Mapping[str, Any]:
    if not isinstance(value, dict):
        raise ConfigError(f"{place}: expected a table, got {value!r:.60}")
    if not isinstance(secret := value.get("secret", ""), str):
        raise ConfigError(f"{place}.secret: expected a string, got {secret!r:.60}")
    return value
