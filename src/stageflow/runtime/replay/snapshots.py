"""The variables that `wait` nodes check answers with, each stored as a change to its last snapshot.

A conversation that adds every answer to a list would otherwise store that list at every wait.
"""

import json
from collections.abc import Mapping
from typing import Any

from stageflow.runtime.replay.codec import decode, encode
from stageflow.values import freeze

Change = tuple[int, str]
"""How many characters of a variable's last JSON are kept, and what follows them."""


class Snapshots:
    def __init__(self) -> None:
        self._texts: dict[str, str] = {}
        self._values: dict[str, Any] = {}
        """The values last taken in this process. They are frozen, so the same one is unchanged."""
        self._loaded: dict[str, Any] = {}

    def take(self, variables: Mapping[str, Any]) -> list[tuple[str, Change]]:
        """What to store for `variables`. Raises `CheckpointError` if one cannot be stored."""
        texts = {name: self._text_of(name, value) for name, value in variables.items()}
        changes = [(name, _change(self._texts.get(name, ""), text)) for name, text in texts.items()]
        self._texts |= texts
        self._values |= variables
        return changes

    def apply(self, changes: list[tuple[str, Change]]) -> dict[str, str]:
        """The JSON of each variable, given what `take` returned, in the order that it did."""
        texts = {name: self._texts.get(name, "")[:kept] + rest for name, (kept, rest) in changes}
        self._texts |= texts
        return texts

    def load(self, texts: Mapping[str, str]) -> dict[str, Any]:
        """The values behind what `apply` returned. Requests that read the same one share it."""
        for text in texts.values():
            if text not in self._loaded:
                self._loaded[text] = freeze(json.loads(text, object_hook=decode))
        return {name: self._loaded[text] for name, text in texts.items()}

    def _text_of(self, name: str, value: Any) -> str:
        if name in self._values and self._values[name] is value:
            return self._texts[name]
        return json.dumps(encode(value, f"variable '{name}'"), separators=(",", ":"))


def _change(old: str, new: str) -> Change:
    if old == new:
        return len(old), ""
    stem = old.rstrip(']}"')  # a list, map or text that grew differs from where it used to close
    return (len(stem), new[len(stem) :]) if new.startswith(stem) else (0, new)
