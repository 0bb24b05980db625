"""What a stage declares: its prose, its fields and its reservation."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

from stageflow import cel
from stageflow.exceptions import StageContractError
from stageflow.metering.meters import Amount
from stageflow.phrases import LOCALES as LOCALES

if TYPE_CHECKING:
    from stageflow.stages.fields import Field, Signature
    from stageflow.typesystem import Type

Prose: TypeAlias = str | Mapping[str, str]
"""A text, or a text for each locale."""


_Class = TypeVar("_Class", bound=type)


class EventSpec(NamedTuple):
    """An event that a stage may emit."""

    type: str
    description: Prose | None = None
    payload_schema: Any = None


class InputSpec(NamedTuple):
    """A question that a stage may ask."""

    type: str
    description: Prose | None = None
    required: bool = True
    default: Any = None
    payload_schema: Any = None


class StageSpec(NamedTuple):
    """What a stage and its base classes declare, checked and compiled."""

    description: Prose
    icon: str
    icon_mono: bool
    color: str | None
    arguments: "dict[str, Field] | None"
    """`None`, or a field named `*`, allows any."""
    outputs: "dict[str, Field] | None"
    defaults: dict[str, Any]
    """The arguments' defaults, frozen."""
    required: frozenset[str]
    """The arguments that are not optional and have no default."""
    reserve: dict[str, Amount | cel.Program]
    secrets: tuple[str, ...]
    """The names that the stage passes to `secret`."""
    takes: "Signature"
    gives: "Signature"

    def argument_type(self, name: str) -> "Type | None":
        """What a graph may pass as `name`; `None` if the spec has no such argument."""
        return self.takes.type_of(name)


def declare(**spec: Any) -> Callable[[_Class], _Class]:
    """Give a stage its spec as data, with the keys of a docstring, and so with no YAML to load."""

    def attach(cls: _Class) -> _Class:
        cls._declared = spec  # type: ignore[attr-defined]
        return cls

    return attach


def field(hint: str, en: str, ru: str, **more: Any) -> dict[str, Any]:
    """An argument or an output for `declare`, described in each of `LOCALES`."""
    description = {"en": en, "ru": ru}
    return {"type": hint, "description": description, "optional": "default" in more, **more}


def reserve_of(cls: type) -> dict[str, Amount | cel.Program]:
    """What an attempt works out of its spec's `reserve`.

    A class lists in `_for_estimates` the formulas that its `reservation` has no use for.
    """
    unused, declared = getattr(cls, "_for_estimates", ()), spec_of(cls).reserve.items()
    return {meter: held for meter, held in declared if getattr(held, "source", 0) not in unused}


def spec_of(cls: type) -> StageSpec:
    """The spec of a stage class, built on first use; `StageContractError` if it is malformed."""
    spec: StageSpec | None = cls.__dict__.get("_spec")
    if spec is None:
        from stageflow.stages.reading import read_spec  # here, to keep `import stageflow` short

        try:
            spec = cls._spec = read_spec(cls)  # type: ignore[attr-defined]
        except StageContractError as error:
            raise StageContractError(f"{cls.__name__}: {error}") from None
    return spec
