"""The models that a configuration declares."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Final, Self

from stageflow.config.errors import ConfigError
from stageflow.policy import Policy

MODEL_KEYS: Final = ("model", "models")
"""The top-level keys that `Models` reads."""


@dataclass(frozen=True)
class Models:
    """The tables as written. Checking them imports `stageflow.llm`, so it waits for `load`."""

    file: Path | None = None
    default: Mapping[str, Any] | None = None
    named: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    @classmethod
    def read(cls, document: Mapping[str, Any], file: Path) -> Self:
        default, named = document.get("model"), _table("models", document.get("models", {}))
        return cls(
            file,
            None if default is None else _model("model", default),
            {name: _model(f"models.{name}", table) for name, table in named.items()},
        )

    @property
    def names(self) -> list[str] | None:
        """Those that a graph can ask for. `None` if the file leaves models to a Python host."""
        return [*self.named] if self._tables() else None

    @property
    def secret_names(self) -> tuple[str, ...]:
        secrets = (table.get("secret") for table in self._tables().values())
        return tuple(dict.fromkeys(filter(None, secrets)))

    @property
    def meters(self) -> frozenset[str]:
        """What these models bill that no stage's spec names."""
        if not self.named:
            return frozenset()
        from stageflow.llm.offer import meters_of

        return frozenset(meter for name in self.named for meter in meters_of(name))

    def load(self, policies: Mapping[str, Policy]) -> None:
        """Register `ChatStage`, and refuse a table, or a plan's policy, that could not work."""
        for plan, policy in policies.items():
            if unknown := sorted((policy.models or set()) - self.named.keys()):
                raise ConfigError(
                    f"{self.file}: plans.{plan}.models: no model {unknown[0]!r} "
                    f"(models: {', '.join(self.named) or 'none'})"
                )
        if not (tables := self._tables()):
            return
        from stageflow.llm.model import check_table
        from stageflow.llm.offer import check_name

        try:
            for name in self.named:
                check_name(name)
            for place, table in tables.items():
                check_table(table, place)
        except ValueError as error:
            raise ConfigError(f"{self.file}: {error}") from None

    def services(self, secrets: Mapping[str, str]) -> dict[str, Any]:
        if not self._tables():
            return {}
        from stageflow.llm import Model, NamedModels

        self.load({})
        services: dict[str, Any] = {}
        if self.default is not None:
            services["model"] = Model.from_config(self.default, secrets)
        if named := {name: Model.from_config(t, secrets) for name, t in self.named.items()}:
            services["models"] = NamedModels(named)
        return services

    def _tables(self) -> dict[str, Mapping[str, Any]]:
        """By their place in the file."""
        default = {} if self.default is None else {"model": self.default}
        return default | {f"models.{name}": table for name, table in self.named.items()}


def _table(place: str, value: Any) -> Mapping[str, Any]:
    if not isinstance(value, dict):
        raise ConfigError(f"{place}: expected a table, got {value!r:.60}")
    return value


def _model(place: str, value: Any) -> Mapping[str, Any]:
    table = _table(place, value)
    if not isinstance(secret := table.get("secret", ""), str):
        raise ConfigError(f"{place}.secret: expected a string, got {secret!r:.60}")
    return table
