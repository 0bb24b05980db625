"""`${NAME}` in the file's strings, for what differs from one deployment to the next."""

import os
import re
from typing import Any, Final

from stageflow.config.errors import ConfigError

_REFERENCE: Final = re.compile(r"\$\$\{|\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}")


def expanded(value: Any, place: str = "") -> Any:
    """`value` with each reference replaced. What a variable holds is never read as one."""

    def replacement(reference: re.Match[str]) -> str:
        name, default = reference.groups()
        if name is None:
            return "${"
        if (text := os.environ.get(name) or default) is None:
            raise ConfigError(f"{place}: the environment variable {name} is not set")
        return text

    match value:
        case str():
            return _REFERENCE.sub(replacement, value)
        case list():
            return [expanded(item, place) for item in value]
        case dict():
            within = f"{place}." if place else ""
            return {key: expanded(item, within + key) for key, item in value.items()}
    return value
