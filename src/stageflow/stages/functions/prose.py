"""The descriptions in a function's docstring, in Google's, NumPy's or Sphinx's style."""

import re
from inspect import cleandoc
from textwrap import dedent
from typing import Final

_PARAMETERS: Final = ("Args", "Arguments", "Parameters")
_TITLES: Final = "|".join((*_PARAMETERS, "Returns", "Raises", "Examples?", "Notes?"))
_HEADING: Final = re.compile(rf"^({_TITLES})(:[ \t]*|\n-{{3,}})$", re.MULTILINE)
_ROLE: Final = re.compile(r"^:(\w+)(?: [^:\n]*?(\w+))?:(.*(?:\n[ \t]+.*)*)", re.MULTILINE)
_GOOGLE: Final = re.compile(r"^\**(\w+)(?: \(.*?\))?:(.*(?:\n[ \t]+.*)*)", re.MULTILINE)
_NUMPY: Final = re.compile(r"^\**(\w+).*((?:\n[ \t]+.*)+)", re.MULTILINE)


def read_prose(docstring: str | None) -> tuple[str, dict[str, str]]:
    """What the function does, and what is said of each parameter and of `return`."""
    text = cleandoc(docstring or "")
    described = {}
    for role, name, said in _ROLE.findall(text):
        if role in ("param", "return", "returns"):
            described[name or "return"] = said
    summary, *sections = _HEADING.split(_ROLE.sub("", text))
    for title, mark, body in zip(sections[::3], sections[1::3], sections[2::3], strict=True):
        if title in _PARAMETERS:
            described.update((_GOOGLE if ":" in mark else _NUMPY).findall(dedent(body)))
        elif title == "Returns":
            described["return"] = body if ":" in mark else body.strip().partition("\n")[2]
    return summary.strip(), {name: " ".join(said.split()) for name, said in described.items()}
