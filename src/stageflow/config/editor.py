"""`[editor]`: how the editor looks inside the host's product."""

import re
from base64 import b64encode
from collections.abc import Collection
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Final

from stageflow.config.errors import ConfigError, near_miss
from stageflow.config.table import Table

_IMAGE_TYPES: Final = {
    ".svg": "image/svg+xml",
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".webp": "image/webp",
}
_MAX_LOGO_BYTES: Final = 100_000
"""It is sent inside the page, each time that the page loads."""


@dataclass(frozen=True)
class Editor:
    title: str = "StageFlow"
    logo: str | None = None
    """A `data:` address."""
    accent: str | None = None
    """A colour, as `#rrggbb`."""
    hidden_stages: tuple[str, ...] = ()
    """Left out of the palette. A graph may still use them, as far as its plan allows."""

    def check_stages(self, known: Collection[str], place: str) -> None:
        """A misspelt name would leave its stage in sight."""
        for name in self.hidden_stages:
            if name not in known:
                hint = f" (did you mean {meant!r}?)" if (meant := near_miss(name, known)) else ""
                raise ConfigError(f"{place}.hidden_stages: no stage {name!r}{hint}")


def read_editor(table: Table, root: Path) -> Editor:
    table.only(*(each.name for each in fields(Editor)))
    accent = table.text("accent")
    if accent is not None and not re.fullmatch("#[0-9A-Fa-f]{6}", accent):
        raise table.error("accent", f'expected a colour such as "#0f766e", got {accent!r:.60}')
    title = table.text("title") or Editor.title
    return Editor(title, _logo(table, root), accent, table.texts("hidden_stages"))


def _logo(table: Table, root: Path) -> str | None:
    if (name := table.text("logo")) is None:
        return None
    file = root / name
    if "://" in name or (media_type := _IMAGE_TYPES.get(file.suffix.lower())) is None:
        raise table.error("logo", f"expected the path of a file: {', '.join(_IMAGE_TYPES)}")
    if not file.is_file():
        raise table.error("logo", f"no file {name!r} in {root}")
    if file.stat().st_size > _MAX_LOGO_BYTES:
        raise table.error("logo", f"{name!r} is over {_MAX_LOGO_BYTES:,} bytes")
    return f"data:{media_type};base64,{b64encode(file.read_bytes()).decode()}"
