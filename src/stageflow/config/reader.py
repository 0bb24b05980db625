"""From the TOML file to a `Config`. Every complaint names its key."""

import os
import re
import tomllib
from collections.abc import Mapping
from decimal import Decimal
from math import inf
from pathlib import Path
from typing import Any

from stageflow.config.errors import ConfigError, near_miss, no_such_plan
from stageflow.config.models import MODEL_KEYS, Models
from stageflow.config.settings import FILE_NAME, Config, Plan
from stageflow.metering.meters import GAUGES
from stageflow.policy import Policy

_HOST_KEYS = ("stages", "secrets", *MODEL_KEYS, "plans", "default_plan", "pipelines")
_SERVER_KEYS = ("open_plan", "database", "allow_origins", "retention_days", "prices")
_POLICY_KEYS = ("stages", "node_types", "models", "allow_cycles", "limits")


def load_config(path: str | os.PathLike[str] | None = None) -> Config:
    """Read `path`. With none, read `./stageflow.toml`, or give the defaults if it is absent."""
    file = Path(FILE_NAME if path is None else path)
    if path is None and not file.exists():
        return Config()
    try:
        return _config(_Table(tomllib.loads(file.read_text("utf-8-sig"))), file)
    except OSError as error:
        raise ConfigError(f"{file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{file}: not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise ConfigError(f"{file}: values are nested too deeply") from None
    except ValueError as error:
        raise ConfigError(f"{file}: {error}") from None


class _Table:
    """A TOML table that knows its place, so that every complaint can name the key."""

    def __init__(self, values: dict[str, Any], place: str = "") -> None:
        self.values = values
        self.place = place

    def error(self, key: str, message: str) -> ConfigError:
        if self.place and key in _HOST_KEYS + _SERVER_KEYS and key not in _POLICY_KEYS:
            message = "this key belongs above the first [table]"
        return ConfigError(f"{self.place}{key}: {message}")

    def only(self, *known: str) -> None:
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
        return value

    def table(self, key: str) -> "_Table":
        return _Table(self.get(key, (dict,), "a table") or {}, f"{self.place}{key}.")


def _config(top: _Table, file: Path) -> Config:
    top.only(*_HOST_KEYS, *_SERVER_KEYS)
    root = file.resolve().parent
    listed, prices = top.table("plans"), top.table("prices")
    plans = {name: _plan(listed.table(name)) for name in listed.values}
    retention_days = top.number("retention_days", 0)
    models = Models.read(top.values, file)
    return Config(
        path=file,
        root=root,
        stages=top.texts("stages"),
        secret_names=top.texts("secrets") + models.secret_names,
        plans=plans,
        default_plan=_plan_name(top, "default_plan", plans),
        models=models,
        open_plan=_plan_name(top, "open_plan", plans),
        database=_database(top),
        allow_origins=_origins(top),
        retention_days=Config.retention_days if retention_days is None else retention_days,
        prices={meter: _price(prices, meter) for meter in prices.values},
        pipelines=_folder(top, "pipelines", root),
    )


def _plan(table: _Table) -> Plan:
    table.only(*_POLICY_KEYS, "max_running", "max_queued", "monthly", "max_journal_bytes")
    try:
        policy = Policy.from_dict({k: v for k, v in table.values.items() if k in _POLICY_KEYS})
    except (TypeError, ValueError) as error:
        raise ConfigError(f"{table.place.rstrip('.')}: {error}") from None
    return Plan(
        policy=policy,
        max_running=table.number("max_running", 1, whole=True),
        max_queued=table.number("max_queued", 0, whole=True),
        monthly=_quotas(table.table("monthly")),
        max_journal_bytes=table.number("max_journal_bytes", 1, whole=True),
    )


def _quotas(table: _Table) -> dict[str, float]:
    for meter in table.values:
        if meter in GAUGES:
            raise table.error(meter, "this is a gauge, and only a counter adds up over a month")
    return {meter: table.number(meter, 0) for meter in table.values}


def _plan_name(top: _Table, key: str, plans: Mapping[str, Plan]) -> str | None:
    name = top.text(key)
    if name is not None and name not in plans:
        raise top.error(key, no_such_plan(name, plans))
    return name


def _database(top: _Table) -> str:
    location = top.text("database") or ""
    if "://" in location and not re.match(r"sqlite:///|postgres(ql)?(\+psycopg)?://", location):
        # The value is not echoed: it may hold a password.
        raise top.error("database", "expected the path of an SQLite file or a postgresql:// URL")
    return location


def _origins(top: _Table) -> tuple[str, ...]:
    origins = top.texts("allow_origins")
    for origin in origins:
        if not re.fullmatch(r"https?://[^/\s*]+", origin):
            example = '"https://app.example.com", with no path and no "*"'
            raise top.error("allow_origins", f"{origin!r} is not an origin such as {example}")
    return origins


def _price(table: _Table, meter: str) -> Decimal:
    wanted = 'a decimal in quotes, such as "0.002"'
    text = table.get(meter, (str,), wanted)
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
        raise table.error(meter, f"expected {wanted}, got {text!r:.60}")
    return Decimal(text)


def _folder(top: _Table, key: str, root: Path) -> Path | None:
    name = top.text(key)
    if name is not None and not (root / name).is_dir():
        raise top.error(key, f"no folder {name!r} in {root}")
    return None if name is None else root / name
