"""`public_url`, `[notify]` and `[events]`: how the server and the host's product meet."""

import json
import re
from dataclasses import dataclass
from typing import Any, Final, Literal, cast, get_args

from stageflow.config.table import Table

NoticeType = Literal[
    "run.completed",
    "run.failed",
    "run.budget_exceeded",
    "question.opened",
    "trigger.paused",
    "usage.threshold",
]
NOTICE_TYPES: Final[tuple[NoticeType, ...]] = get_args(NoticeType)
AUTOMATION_KEYS: Final = ("public_url", "notify", "events")
EVENT_TYPE: Final = re.compile(r"[\w.:/-]{1,100}")
EVENT_TYPE_RULE: Final = "a type is 1 to 100 letters, digits and marks among _ . : / -"

_SITE: Final = r"https?://[^/\s?#]+"


@dataclass(frozen=True)
class Notify:
    url: str
    secret: str
    """The name of the environment variable that holds the signing key."""
    types: frozenset[NoticeType] = frozenset(NOTICE_TYPES)


@dataclass(frozen=True)
class DeclaredEvent:
    type: str
    description: str | None = None
    example: Any = None


def read_public_url(top: Table) -> str | None:
    url = top.text("public_url")
    if url is not None and not re.fullmatch(rf"{_SITE}[^\s?#]*", url):
        raise top.error("public_url", 'expected an address such as "https://flows.example.com"')
    return url and url.rstrip("/")


def read_notify(table: Table) -> Notify:
    table.only("url", "secret", "types")
    # Neither value is echoed: a key may have been written in place of its variable's name.
    url, secret = table.text("url") or "", table.text("secret") or ""
    if not re.fullmatch(rf"{_SITE}\S*", url):
        raise table.error("url", "expected the http:// or https:// address that takes notices")
    if not secret.isidentifier() or secret.startswith("whsec_"):
        raise table.error("secret", "expected the name of the variable that holds a whsec_ key")
    types = table.texts("types") if "types" in table.values else NOTICE_TYPES
    if unknown := [name for name in types if name not in NOTICE_TYPES]:
        raise table.error("types", f"no type {unknown[0]!r} (types: {', '.join(NOTICE_TYPES)})")
    return Notify(url, secret, cast(frozenset[NoticeType], frozenset(types)))


def read_events(listed: Table) -> tuple[DeclaredEvent, ...]:
    return tuple(_event(listed, name) for name in listed.values)


def _event(listed: Table, name: str) -> DeclaredEvent:
    table = listed.table(name)
    if not EVENT_TYPE.fullmatch(name):
        raise listed.error(name, EVENT_TYPE_RULE)
    for key, value in table.values.items():
        if key != "example" and isinstance(value, dict):
            raise table.error(key, f'a type with a dot needs quotes: [events."{name}.{key}"]')
    table.only("description", "example")
    # TOML has dates, which an event would carry as text.
    example = json.dumps(table.values.get("example"), default=lambda date: date.isoformat())
    return DeclaredEvent(name, table.text("description"), json.loads(example))
