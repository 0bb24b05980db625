"""`stageflow.toml`: a host's stages, plans, secrets, model and server settings."""

import os
import re
import sys
import tomllib
import traceback
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from math import inf
from pathlib import Path
from typing import Any

from stageflow.exceptions import StageFlowError
from stageflow.metering.meters import BUILTIN_COUNTERS, GAUGES
from stageflow.policy import Policy
from stageflow.stages.registry import get_stages
from stageflow.stages.spec import spec_of

FILE_NAME = "stageflow.toml"


class ConfigError(StageFlowError, ValueError):
    """The configuration cannot be read, or what it names cannot be loaded."""


@dataclass(frozen=True)
class Plan:
    """What a tenant on this plan may run, and how much of it."""

    policy: Policy
    max_running: int | None = None
    """A tenant's runs at once; more queue."""
    max_queued: int | None = None
    """A tenant's runs in the queue; more are refused."""
    monthly: Mapping[str, float] = field(default_factory=dict)
    """A tenant's quota on each counter, for a UTC month."""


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
    model: Mapping[str, Any] | None = None
    open_plan: str | None = None
    database: str = ""
    """Always a URL: `postgresql://...`, or `sqlite:///` and an absolute path."""
    allow_origins: tuple[str, ...] = ()
    retention_days: float = 30
    prices: Mapping[str, Decimal] = field(default_factory=dict)
    pipelines: Path | None = None
    """A folder of example graphs."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "database", database_url(self.database, self.root))

    def plan(self, name: str) -> Plan:
        if name in self.plans:
            return self.plans[name]
        if self.path is None:
            raise ConfigError(f"no plan {name!r}: there is no {FILE_NAME} in {self.root}")
        raise ConfigError(f"{self.path}: {_no_plan(name, self.plans)}")

    def load_stages(self, more: Iterable[str] = ()) -> None:
        """Import the host's stages, and `more` from the current folder, and check them against
        the meters named here. A second call imports nothing."""
        if self.model is not None:
            self._check_model(self.model)
        for source in self.stages:
            load_stages(source, self.root)
        for source in more:
            load_stages(source, Path.cwd())
        self._refuse_misspelt_meters()

    def _check_model(self, table: Mapping[str, Any]) -> None:
        from stageflow.llm.model import check_table  # which also registers ChatStage

        try:
            check_table(table)
        except ValueError as error:
            raise ConfigError(f"{self.path}: {error}") from None

    def _refuse_misspelt_meters(self) -> None:
        """A limit on `page` would leave `pages` unlimited, and a price would leave it free.

        A stage may charge a meter that it never reserves, so only a near miss is refused.
        """
        known = BUILTIN_COUNTERS.union(*(spec_of(cls).reserve for cls in get_stages().values()))
        tables: dict[str, Mapping[str, object]] = {"prices": self.prices}
        for name, plan in self.plans.items():
            tables[f"plans.{name}.limits.counters"] = plan.policy.limits.counters
            tables[f"plans.{name}.monthly"] = plan.monthly
        for place, meters in tables.items():
            for meter in meters:
                if meter not in known and (meant := near_miss(meter, known.difference(meters))):
                    raise ConfigError(
                        f"{self.path}: {place}.{meter}: no stage reserves this meter "
                        f"(did you mean {meant!r}? If not, let a stage reserve 0 of it)"
                    )

    def secrets(self) -> dict[str, str]:
        """The named secrets that the environment has."""
        return {name: os.environ[name] for name in self.secret_names if os.environ.get(name)}

    def services(self) -> dict[str, Any]:
        """New services for `Session`: the model, if one is declared."""
        if self.model is None:
            return {}
        from stageflow.llm import Model

        self._check_model(self.model)
        return {"model": Model.from_config(self.model, self.secrets())}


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


def near_miss(word: str, names: Iterable[str], likeness: float = 0.82) -> str | None:
    """The name that `word` seems to be a slip for. By default, about a letter off."""
    from difflib import get_close_matches

    folded = {name.casefold(): name for name in names}
    close = get_close_matches(word.casefold(), folded, 1, likeness)
    return folded[close[0]] if close else None


def database_url(location: str, root: Path) -> str:
    """The URL of a database that is given as a URL or as a path from `root`."""
    location = location.removeprefix("sqlite:///") or "stageflow.db"
    return location if "://" in location else f"sqlite:///{(root / location).resolve()}"


def load_stages(source: str, root: Path) -> None:
    """Import a `.py` file or a module, which may import what lies beside it or in `root`."""
    file = (root / source).resolve() if source.endswith(".py") else None
    if file and not file.is_file():
        raise ConfigError(f"cannot load stages from {source}: no such file in {root}")
    folder = str(file.parent if file else root)
    if folder not in sys.path:
        sys.path.append(folder)  # last, so that a host's queue.py hides nothing of Python's
    try:
        _import_file(file) if file else import_module(source)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}{_place(error, folder)}"
        raise ConfigError(f"cannot load stages from {source}: {cause}") from error


def _import_file(file: Path) -> None:
    # A second import would register every stage again, which is an error.
    if any(getattr(module, "__file__", None) == str(file) for module in [*sys.modules.values()]):
        return
    name = file.stem
    while name in sys.modules or name in sys.stdlib_module_names:
        name += "_"
    spec = spec_from_file_location(name, file)
    assert spec and spec.loader
    module = sys.modules[name] = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise


def _place(error: Exception, folder: str) -> str:
    """The last line of the host's own code that `error` passed through."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename.startswith(folder) and "site-packages" not in frame.filename:
            return f" ({Path(frame.filename).name}, line {frame.lineno})"
    return ""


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


_HOST_KEYS = ("stages", "secrets", "model", "plans", "default_plan", "pipelines")
_SERVER_KEYS = ("open_plan", "database", "allow_origins", "retention_days", "prices")
_POLICY_KEYS = ("stages", "node_types", "allow_cycles", "limits")


def _config(top: _Table, file: Path) -> Config:
    top.only(*_HOST_KEYS, *_SERVER_KEYS)
    root = file.resolve().parent
    listed, prices = top.table("plans"), top.table("prices")
    plans = {name: _plan(listed.table(name)) for name in listed.values}
    retention_days = top.number("retention_days", 0)
    model_secret = top.table("model").text("secret")
    return Config(
        path=file,
        root=root,
        stages=top.texts("stages"),
        secret_names=top.texts("secrets") + ((model_secret,) if model_secret else ()),
        plans=plans,
        default_plan=_plan_name(top, "default_plan", plans),
        model=top.get("model", (dict,), "a table"),
        open_plan=_plan_name(top, "open_plan", plans),
        database=_database(top),
        allow_origins=_origins(top),
        retention_days=Config.retention_days if retention_days is None else retention_days,
        prices={meter: _price(prices, meter) for meter in prices.values},
        pipelines=_folder(top, "pipelines", root),
    )


def _plan(table: _Table) -> Plan:
    table.only(*_POLICY_KEYS, "max_running", "max_queued", "monthly")
    try:
        policy = Policy.from_dict({k: v for k, v in table.values.items() if k in _POLICY_KEYS})
    except (TypeError, ValueError) as error:
        raise ConfigError(f"{table.place.rstrip('.')}: {error}") from None
    return Plan(
        policy=policy,
        max_running=table.number("max_running", 1, whole=True),
        max_queued=table.number("max_queued", 0, whole=True),
        monthly=_quotas(table.table("monthly")),
    )


def _quotas(table: _Table) -> dict[str, float]:
    for meter in table.values:
        if meter in GAUGES:
            raise table.error(meter, "this is a gauge, and only a counter adds up over a month")
    return {meter: table.number(meter, 0) for meter in table.values}


def _plan_name(top: _Table, key: str, plans: Mapping[str, Plan]) -> str | None:
    name = top.text(key)
    if name is not None and name not in plans:
        raise top.error(key, _no_plan(name, plans))
    return name


def _no_plan(name: str, plans: Iterable[str]) -> str:
    return f"no plan {name!r} (plans: {', '.join(plans) or 'none'})"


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
