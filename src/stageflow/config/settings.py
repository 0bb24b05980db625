"""A checked configuration, and the stages, secrets and services that it stands for."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from stageflow.config.auth import Auth
from stageflow.config.automations import DeclaredEvent, Notify
from stageflow.config.editor import Editor
from stageflow.config.errors import ConfigError, near_miss, no_such_plan
from stageflow.config.importing import import_stages
from stageflow.config.models import Models
from stageflow.config.plans import Plan
from stageflow.metering.meters import BUILTIN_COUNTERS, COST
from stageflow.stages.registry import get_stages
from stageflow.stages.spec import spec_of

FILE_NAME = "stageflow.toml"


@dataclass(frozen=True)
class Config:
    """A checked configuration. Reading one runs none of the host's code."""

    path: Path | None = None
    """The file; `None` when there is no configuration at all."""
    root: Path = field(default_factory=Path.cwd)
    """The folder that relative paths start from."""
    stages: tuple[str, ...] = ()
    secret_names: tuple[str, ...] = ()
    plans: Mapping[str, Plan] = field(default_factory=dict)
    default_plan: str | None = None
    models: Models = field(default_factory=Models)
    open_plan: str | None = None
    database: str = ""
    """Always a URL: `postgresql://...`, or `sqlite:///` and an absolute path."""
    allow_origins: tuple[str, ...] = ()
    retention_days: float = 30
    prices: Mapping[str, Decimal] = field(default_factory=dict)
    """The host's list. Each plan's limits have it already, under the plan's own prices."""
    currency: str = "USD"
    pipelines: Path | None = None
    """A folder of example graphs."""
    auth: Auth | None = None
    editor: Editor = field(default_factory=Editor)
    tenant_secrets: tuple[str, ...] = ()
    """The names of the secrets that each tenant supplies for itself."""
    public_url: str | None = None
    """Where the server is reached from outside, for the links that it gives out."""
    notify: Notify | None = None
    events: tuple[DeclaredEvent, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "database", _database_url(self.database, self.root))

    def plan(self, name: str) -> Plan:
        if name in self.plans:
            return self.plans[name]
        if self.path is None:
            raise ConfigError(f"no plan {name!r}: there is no {FILE_NAME} in {self.root}")
        raise ConfigError(f"{self.path}: {no_such_plan(name, self.plans)}")

    def load_stages(self, more: Iterable[str] = ()) -> None:
        """Import the host's stages, and `more` from the current folder, and check them against
        the meters named here. A second call imports nothing."""
        self.models.load({name: plan.policy for name, plan in self.plans.items()})
        for source in self.stages:
            import_stages(source, self.root)
        for source in more:
            import_stages(source, Path.cwd())
        tables: dict[str, Mapping[str, object]] = {f"{self.path}: prices": self.prices}
        for name, plan in self.plans.items():
            tables |= plan.meter_tables(f"{self.path}: plans.{name}")
        self.refuse_misspelt_meters(tables)
        for name, plan in self.plans.items():
            self.refuse_free_models(plan, f"{self.path}: plans.{name}")
        self.editor.check_stages(get_stages(), f"{self.path}: editor")

    def refuse_free_models(self, plan: Plan, place: str) -> None:
        """A ceiling in money would not bound what such a model costs the host."""
        policy, prices = plan.policy, plan.policy.limits.prices
        if not plan.limits_cost or "tokens" in prices:
            return
        wanted = {
            f"the model {name!r}": [f"{name}_input_tokens", f"{name}_output_tokens"]
            for name in self.models.named
            if not policy.model_refusal(name)
        }
        allowed = (cls for name, cls in get_stages().items() if policy.allows_stage(name))
        if self.models.default and any("tokens" in spec_of(cls).reserve for cls in allowed):
            wanted["[model]"] = ["tokens"]
        for model, meters in wanted.items():
            if missing := [meter for meter in meters if meter not in prices]:
                raise ConfigError(
                    f"{place}: it limits cost and allows {model}, which has no price; "
                    f'give {" and ".join(missing)} one under [prices] ("0" is a price)'
                )

    def refuse_misspelt_meters(self, tables: Mapping[str, Mapping[str, object]]) -> None:
        """A limit on `page` would leave `pages` unlimited, and a price would leave it free.

        A stage may charge a meter that it never reserves, so only a near miss is refused.
        """
        reserved = (spec_of(cls).reserve for cls in get_stages().values())
        known = BUILTIN_COUNTERS.union([COST], self.models.meters, *reserved)
        for place, meters in tables.items():
            for meter in meters:
                if meter not in known and (meant := near_miss(meter, known.difference(meters))):
                    raise ConfigError(
                        f"{place}.{meter}: no stage reserves this meter "
                        f"(did you mean {meant!r}? If not, let a stage reserve 0 of it)"
                    )

    def secrets(self) -> dict[str, str]:
        """The named secrets that the environment has."""
        return {name: os.environ[name] for name in self.secret_names if os.environ.get(name)}

    def services(self) -> dict[str, Any]:
        """New services for `Session`: the models that are declared."""
        return self.models.services(self.secrets())


def _database_url(location: str, root: Path) -> str:
    """The URL of a database that is given as a URL or as a path from `root`."""
    options = ""
    if location.startswith("sqlite:///"):
        path, mark, query = location.removeprefix("sqlite:///").partition("?")
        location, options = unquote(path), mark + query
    elif "://" in location:
        return location
    # Only what a URL would read otherwise, so that the rest stays legible.
    path = str((root / (location or "stageflow.db")).resolve())
    return f"sqlite:///{path.replace('%', '%25').replace('?', '%3F')}{options}"
