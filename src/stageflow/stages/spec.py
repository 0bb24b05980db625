"""What a stage declares: its prose, its fields and its reservation."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Final, NamedTuple, TypeAlias, TypeVar

from stageflow import cel
from stageflow.exceptions import ExpressionError, StageContractError
from stageflow.metering.meters import Amount, check_amount
from stageflow.stages.docstring import read_docstring
from stageflow.stages.payloads import schema_to_json
from stageflow.values import MISSING, freeze, to_json

if TYPE_CHECKING:
    from stageflow.stages.base import BaseStage

Prose: TypeAlias = str | Mapping[str, str]
"""A text, or a text for each locale."""

LOCALES: Final = ("en", "ru")
"""The locales of the built-in stages. The first is the fallback."""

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


class Field(NamedTuple):
    """One argument or output."""

    name: str
    type: str = "any"
    """A hint, as it was written."""
    optional: bool = False
    default: Any = MISSING
    description: Prose = ""


class StageSpec(NamedTuple):
    """What a stage and its base classes declare, checked and compiled."""

    description: Prose
    icon: str
    icon_mono: bool
    color: str | None
    arguments: dict[str, Field] | None
    """`None`, or a field named `*`, allows any."""
    outputs: dict[str, Field] | None
    defaults: dict[str, Any]
    """The arguments' defaults, frozen."""
    required: frozenset[str]
    """The arguments that are not optional and have no default."""
    reserve: dict[str, Amount | cel.Program]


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


def spec_of(cls: type) -> StageSpec:
    """The spec of a stage class, built on first use; `StageContractError` if it is malformed."""
    spec: StageSpec | None = cls.__dict__.get("_spec")
    if spec is None:
        try:
            spec = cls._spec = _build(cls)  # type: ignore[attr-defined]
        except StageContractError as error:
            raise StageContractError(f"{cls.__name__}: {error}") from None
    return spec


def _build(cls: type) -> StageSpec:
    declared: dict[str, Any] = {}
    reserve: dict[str, Amount | cel.Program] = {}
    for base in reversed(cls.__mro__):
        own = vars(base).get("_declared") or read_docstring(base.__doc__)
        declared |= own
        # Meter by meter, so that adding one does not drop those of a base class.
        reserve |= _reservation(own.get("reserve", {}))
    arguments = _fields("arguments", declared)
    named = [f for f in (arguments or {}).values() if f.name != "*"]
    return StageSpec(
        description=_prose(declared.get("description")),
        icon=str(declared.get("icon") or ""),
        icon_mono=bool(declared.get("icon_mono")),
        color=declared.get("color") and str(declared["color"]),
        arguments=arguments,
        outputs=_fields("outputs", declared),
        defaults={f.name: f.default for f in named if f.default is not MISSING},
        required=frozenset(f.name for f in named if f.default is MISSING and not f.optional),
        reserve=reserve,
    )


def _reservation(declared: Any) -> dict[str, Amount | cel.Program]:
    if not isinstance(declared, dict) or not all(isinstance(meter, str) for meter in declared):
        raise StageContractError(f"reserve must map meters to amounts, not {declared!r}")
    return {meter: _amount(meter, amount) for meter, amount in declared.items()}


def _amount(meter: str, amount: Any) -> Amount | cel.Program:
    try:
        if not isinstance(amount, str):
            return check_amount(meter, amount)
        check_amount(meter, 0)
        program = cel.compile(amount)
    except (ExpressionError, StageContractError) as error:
        raise StageContractError(f"reserve.{meter}: {error}") from None
    if unknown := sorted(set(program.names) - {"args"}):
        raise StageContractError(f"reserve.{meter}: only 'args' can be read, not '{unknown[0]}'")
    if missing := sorted(program.unknown_functions):
        raise StageContractError(f"reserve.{meter}: there is no function '{missing[0]}'")
    return program


def _fields(section: str, declared: dict[str, Any]) -> dict[str, Field] | None:
    if section not in declared:
        return None
    entries = _entries(section, declared[section])
    return {f.name: f for f in (_read_field(section, *entry) for entry in entries)}


def _entries(section: str, listing: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(listing, dict):
        yield from listing.items()
        return
    if not isinstance(listing, list | None):
        raise StageContractError(f"{section} must be a mapping or a list, not {listing!r}")
    for entry in listing or ():
        if not isinstance(entry, dict):
            yield entry, None
        elif len(entry) > 1 and "name" in entry:
            yield entry["name"], entry
        else:
            yield from entry.items()


def _read_field(section: str, name: Any, details: Any) -> Field:
    if not isinstance(name, str):
        raise StageContractError(f"{section}: the name {name!r} is not a string; put it in quotes")
    if not isinstance(details, dict):
        details = {"type": details}
    hint = details.get("type")
    return Field(
        name=name,
        type=hint if isinstance(hint, str) else "any",
        optional=bool(details.get("optional")),
        default=freeze(details.get("default", MISSING)),
        description=_prose(details.get("description")),
    )


def _prose(declared: Any) -> Prose:
    if isinstance(declared, Mapping):
        return {str(locale): str(text) for locale, text in declared.items()}
    return "" if declared is None else str(declared)


def describe(cls: "type[BaseStage]", locale: str | None = None) -> dict[str, Any]:
    """A stage's spec as JSON. With no `locale`, prose keeps all of its translations."""
    spec = spec_of(cls)
    return {
        "stage_name": getattr(cls, "stage_name", cls.__name__),
        "description": _translate(spec.description, locale),
        "category": cls.category,
        "icon": spec.icon,
        "icon_mono": spec.icon_mono,
        "color": spec.color,
        "arguments": [_describe_field(f, locale) for f in (spec.arguments or {}).values()],
        "outputs": [_describe_field(f, locale) for f in (spec.outputs or {}).values()],
        "allowed_events": [_describe_message(event, locale) for event in cls.allowed_events],
        "allowed_inputs": [_describe_message(asked, locale) for asked in cls.allowed_inputs],
        "reserve": {meter: getattr(held, "source", held) for meter, held in spec.reserve.items()},
        "timeout": cls.timeout,
        "skipable": cls.skipable,
    }


def _describe_field(field: Field, locale: str | None) -> dict[str, Any]:
    described = {**field._asdict(), "description": _translate(field.description, locale)}
    default = described.pop("default")
    return described if default is MISSING else {**described, "default": to_json(default)}


def _describe_message(message: EventSpec | InputSpec, locale: str | None) -> dict[str, Any]:
    return {
        **to_json(message._asdict()),
        "description": _translate(message.description, locale),
        "payload_schema": schema_to_json(message.payload_schema),
    }


def _translate(prose: Prose | None, locale: str | None) -> Prose | None:
    if not isinstance(prose, Mapping):
        return prose
    if locale is None:
        return dict(prose)
    language = locale.replace("_", "-").partition("-")[0].lower()
    choices = (locale, language, LOCALES[0], *prose)
    return next((prose[choice] for choice in choices if choice in prose), "")
