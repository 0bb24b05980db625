"""Reads the YAML in a stage's docstring. PyYAML is imported only for a docstring that has some."""

import re
from inspect import cleandoc
from typing import Any, Final

from stageflow.exceptions import StageContractError
from stageflow.stages.fields import FIELD_KEYS, unknown_key

_TELLING: Final = ("description", "icon", "icon_mono", "color", "arguments", "outputs", "reserve")
"""A docstring with one of these is a spec. Prose could well open a line with one of the others."""
KEYS: Final = (*_TELLING, "types", "secrets")

# `reserve` counts at any indent: it is better refused than taken for prose.
_KEY_LINE: Final = rf"(?m)^(?:(?:{'|'.join(_TELLING)}|[ \t]+reserve)[ \t]*:|secrets:[ \t]*\[)"
_INDENTED: Final = r"(?m)^[ \t]+reserve[ \t]*:"


def read_docstring(docstring: str | None) -> dict[str, Any]:
    """What a docstring declares; nothing, if it is prose."""
    text = cleandoc(docstring or "")
    key_lines = len(re.findall(_KEY_LINE, text))
    if not key_lines:
        return {}
    if key_lines == 1 and re.match(r"\w+:[ \t]*\n\S", text):
        # A lone key on the line of the opening quotes: dedenting took its block's indent away.
        text = text.replace("\n", "\n  ") if re.match(_KEY_LINE, text) else text
    declared = _load(text)
    if not isinstance(declared, dict) or declared.keys().isdisjoint(KEYS):
        raise StageContractError(f"the spec must be a YAML mapping of {', '.join(KEYS)}")
    for key in declared:
        if key not in KEYS:
            raise StageContractError(unknown_key(key, KEYS))
    if "reserve" not in declared and re.search(_INDENTED, text) and not _names_a_field(declared):
        raise StageContractError("'reserve' is inside another key; indent it as far as the others")
    return declared


def _names_a_field(declared: dict[str, Any]) -> bool:
    """Whether `reserve` is an argument or an output, and not a reservation that slipped."""
    sections = (declared.get(name) for name in ("arguments", "outputs"))
    fields = [each["reserve"] for each in sections if isinstance(each, dict) and "reserve" in each]
    return any(not isinstance(field, dict) or field.keys() <= {*FIELD_KEYS} for field in fields)


def _load(text: str) -> Any:
    import yaml

    try:
        loader = yaml.SafeLoader(text)
        root: Any = loader.get_single_node()
        mappings = [root] if isinstance(root, yaml.MappingNode) else []
        for mapping in mappings:
            _refuse_repeats(mapping)
            inner = (held for _, held in mapping.value if isinstance(held, yaml.MappingNode))
            mappings += [held for held in inner if held not in mappings]
        return loader.construct_document(root)
    except yaml.YAMLError as error:
        advice = "" if re.match(r"\w+:|#", text) else " (put prose after 'description:')"
        cause = str(error).replace('"<unicode string>"', "the docstring")
        raise StageContractError(f"the spec is not valid YAML{advice}: {cause}") from None


def _refuse_repeats(mapping: Any) -> None:
    # YAML lets the last of two keys win, which would silently drop a reservation or a bound.
    keys = [key.value for key, _ in mapping.value]
    for index, key in enumerate(keys):
        if key in keys[:index]:
            raise StageContractError(f"the spec has the key '{key}' twice")
