"""From the TOML file to a `Config`. Every complaint names its key."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path

from stageflow.config.auth import read_auth
from stageflow.config.automations import AUTOMATION_KEYS, read_events, read_notify, read_public_url
from stageflow.config.editor import read_editor
from stageflow.config.environment import expanded
from stageflow.config.errors import ConfigError, no_such_plan
from stageflow.config.models import MODEL_KEYS, Models
from stageflow.config.plans import Plan, read_plans, read_price_table
from stageflow.config.settings import FILE_NAME, Config
from stageflow.config.table import Table

_HOST_KEYS = ("stages", "secrets", *MODEL_KEYS, "plans", "default_plan", "pipelines")
_SERVER_KEYS = ("open_plan", "database", "allow_origins", "retention_days")
_MONEY_KEYS = ("currency", "prices")
_TENANT_KEYS = ("auth", "editor", "tenant_secrets")
_KEYS = (*_HOST_KEYS, *_SERVER_KEYS, *_MONEY_KEYS, *_TENANT_KEYS, *AUTOMATION_KEYS)


def load_config(path: str | os.PathLike[str] | None = None) -> Config:
    """Read `path`. With none, read `./stageflow.toml`, or give the defaults if it is absent."""
    file = Path(FILE_NAME if path is None else path)
    if path is None and not file.exists():
        return Config()
    try:
        document = expanded(tomllib.loads(file.read_text("utf-8-sig")))
        return _config(Table(document, "", _KEYS), file)
    except OSError as error:
        raise ConfigError(f"{file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{file}: not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise ConfigError(f"{file}: values are nested too deeply") from None
    except ValueError as error:
        raise ConfigError(f"{file}: {error}") from None


def _config(top: Table, file: Path) -> Config:
    top.only(*_KEYS)
    root = file.resolve().parent
    prices = read_price_table(top.table("prices"))
    models = Models.read(top.values, file)
    plans = read_plans(top.table("plans"), prices, models.names)
    retention_days = top.number("retention_days", 0)
    secret_names = top.texts("secrets") + models.secret_names
    return Config(
        path=file,
        root=root,
        stages=top.texts("stages"),
        secret_names=secret_names,
        tenant_secrets=_tenant_secrets(top, secret_names),
        auth=read_auth(top.table("auth"), plans) if "auth" in top.values else None,
        editor=read_editor(top.table("editor"), root),
        public_url=read_public_url(top),
        notify=read_notify(top.table("notify")) if "notify" in top.values else None,
        events=read_events(top.table("events")),
        plans=plans,
        default_plan=_plan_name(top, "default_plan", plans),
        models=models,
        open_plan=_plan_name(top, "open_plan", plans),
        database=_database(top),
        allow_origins=_origins(top),
        retention_days=Config.retention_days if retention_days is None else retention_days,
        prices=prices,
        currency=_currency(top),
        pipelines=_folder(top, "pipelines", root),
    )


def _plan_name(top: Table, key: str, plans: Mapping[str, Plan]) -> str | None:
    name = top.text(key)
    if name is not None and name not in plans:
        raise top.error(key, no_such_plan(name, plans))
    return name


def _tenant_secrets(top: Table, hosts: tuple[str, ...]) -> tuple[str, ...]:
    names = top.texts("tenant_secrets")
    for name in names:
        if name in hosts:
            raise top.error("tenant_secrets", f"{name!r} is one of the host's own secrets too")
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,99}", name):
            raise top.error("tenant_secrets", f"{name!r} is not a name such as CRM_TOKEN")
    return names


def _database(top: Table) -> str:
    location = top.text("database") or ""
    if "://" in location and not re.match(r"sqlite:///|postgres(ql)?(\+psycopg)?://", location):
        # The value is not echoed: it may hold a password.
        raise top.error("database", "expected the path of an SQLite file or a postgresql:// URL")
    return location


def _origins(top: Table) -> tuple[str, ...]:
    origins = top.texts("allow_origins")
    for origin in origins:
        if not re.fullmatch(r"https?://[^/\s*]+", origin):
            example = '"https://app.example.com", with no path and no "*"'
            raise top.error("allow_origins", f"{origin!r} is not an origin such as {example}")
    return origins


def _currency(top: Table) -> str:
    code = top.text("currency")
    if code is not None and not re.fullmatch(r"[A-Za-z]{1,16}", code):
        raise top.error("currency", f'expected a code such as "USD", got {code!r:.60}')
    return code or Config.currency


def _folder(top: Table, key: str, root: Path) -> Path | None:
    name = top.text(key)
    if name is not None and not (root / name).is_dir():
        raise top.error(key, f"no folder {name!r} in {root}")
    return None if name is None else root / name
