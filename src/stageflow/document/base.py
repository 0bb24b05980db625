"""What every node has, and how a node says what it reads, writes and evaluates."""

from collections.abc import Mapping
from math import inf
from sys import float_info
from typing import Annotated, Any, ClassVar, Final, NamedTuple, Protocol, TypeGuard

from msgspec import Meta, Struct

from stageflow.phrases import Phrase
from stageflow.values import freeze

EXPRESSION: Final = ".$"
"""Ends a key whose value is CEL."""

MAX_NAME: Final = 200
"""Characters in a node id or a name."""

NO_KEYS: Final[Any] = freeze({})
NO_ITEMS: Final[Any] = freeze([])

Path = tuple[str | int, ...]
"""The keys and indexes that lead from a node to one of its values."""

Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME)]
Link = Name | None
Seconds = Annotated[float, Meta(ge=0, le=float_info.max)]
Errors = Annotated[list[Name], Meta(min_length=1)]


class Wanted(NamedTuple):
    """What a node needs an expression to give."""

    classes: tuple[type, ...]
    words: Phrase


class Uses(Protocol):
    """What validation hears from one node. Each path leads from that node."""

    def reads(self, name: str, path: Path) -> None: ...

    def writes(self, name: str | None, path: Path) -> None: ...

    def names(self, name: str, path: Path) -> None:
        """A variable of another graph."""

    def evaluates(
        self, source: Any, *path: str | int, wanted: Wanted | None = None, output: bool = False
    ) -> None:
        """An expression over `vars`, and if `output` over that too."""

    def passes_on(self, literal: Any, *path: str | int) -> None:
        """A value that is used as it is written."""

    def catches(self, errors: list[str], *path: str | int) -> None: ...

    def bounds(self, meter: str, *path: str | int) -> None:
        """A meter of the stages that the node puts a ceiling on."""

    def refuse(self, text: Phrase, *path: str | int) -> None:
        """The node's own fields do not agree."""


class Part(Struct, frozen=True, forbid_unknown_fields=True, gc=False):
    pass


class Retrier(Part, frozen=True):
    """When and how often to try a node again. Attempts include the first."""

    error_equals: Errors
    max_attempts: Annotated[int, Meta(ge=1, le=2**53)] = 3
    interval_seconds: Seconds = 1.0
    backoff_rate: Annotated[float, Meta(ge=1, le=float_info.max)] = 2.0
    max_delay_seconds: Seconds | None = None

    def pause(self, failures: int) -> float:
        """Seconds to wait after that many failures; infinity if no float can hold it."""
        try:
            seconds = self.interval_seconds * self.backoff_rate ** (failures - 1)
        except OverflowError:
            seconds = inf if self.interval_seconds else 0.0
        return seconds if self.max_delay_seconds is None else min(seconds, self.max_delay_seconds)


class BaseNode(Part, frozen=True, kw_only=True, tag_field="type"):
    type: ClassVar[str]
    link_fields: ClassVar[tuple[str, ...]] = ("next",)

    id: Name
    metadata: dict[str, Any] = NO_KEYS
    expose: dict[Name, Name] = NO_KEYS

    def links(self) -> list[tuple[Path, str | None]]:
        """Every place that names a node to go to, set or not."""
        return [((name.rstrip("_"),), getattr(self, name)) for name in self.link_fields]

    def declare(self, uses: Uses) -> None:
        """Tell `uses` what the fields of this type of node read, write and evaluate."""


def declare_reads(uses: Uses, names: list[str], *path: str | int) -> None:
    for index, name in enumerate(names):
        uses.reads(name, (*path, index))


def declare_copies(uses: Uses, copies: Mapping[str, str], field: str) -> None:
    for source, destination in copies.items():
        uses.reads(source, (field, source))
        if destination != source:
            uses.writes(destination, (field, source))


def declare_outputs(uses: Uses, outputs: Mapping[str, str]) -> None:
    for key, value in outputs.items():
        if key.endswith(EXPRESSION):
            uses.writes(key.removesuffix(EXPRESSION), ("outputs", key))
            uses.evaluates(value, "outputs", key, output=True)
        else:
            uses.writes(value, ("outputs", key))


def declare_computed(uses: Uses, values: Mapping[str, Any], key: str, *path: str | int) -> None:
    """The key `name.$` of an object that could also hold `name`."""
    if (name := key.removesuffix(EXPRESSION)) in values:
        text = Phrase("name_clash", field=".".join(map(str, path)), name=name, key=key)
        uses.refuse(text, *path, key)
    uses.evaluates(values[key], *path, key)


def is_name(value: object) -> TypeGuard[str]:
    """Whether `value` would pass as a `Name`."""
    return isinstance(value, str) and 0 < len(value) <= MAX_NAME


def pairs(names: dict[str, str] | list[str]) -> dict[str, str]:
    return names if isinstance(names, dict) else {name: name for name in names}
