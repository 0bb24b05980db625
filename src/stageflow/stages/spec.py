"""What a stage declares: its prose, its fields and its reservation."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Final, NamedTuple, TypeVar

from stageflow import cel
from stageflow.exceptions import ExpressionError, StageContractError, TypeDeclarationError
from stageflow.metering.meters import Amount, check_amount
from stageflow.stages.docstring import read_docstring
from stageflow.stages.fields import Field, Prose, Signature, read_fields, read_prose, translate
from stageflow.stages.payloads import payload_type, schema_to_json
from stageflow.stages.spellings import Names
from stageflow.typesystem import Type
from stageflow.values import MISSING, to_json

if TYPE_CHECKING:
    from stageflow.stages.base import BaseStage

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
    secrets: tuple[str, ...]
    """The names that the stage passes to `secret`."""
    takes: Signature
    gives: Signature

    def argument_type(self, name: str) -> Type | None:
        """What a graph may pass as `name`; `None` if the spec has no such argument."""
        return self.takes.type_of(name)

    def output_type(self, name: str) -> Type | None:
        """What the stage may give as `name`; `None` if the spec has no such output."""
        return self.gives.type_of(name)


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
    types: dict[str, Any] = {}
    secrets: list[str] = []
    for base in reversed(cls.__mro__):
        own = vars(base).get("_declared") or read_docstring(base.__doc__)
        declared |= own
        # Entry by entry, so that adding one does not drop those of a base class.
        reserve |= _reservation(own.get("reserve", {}))
        types |= _types(own.get("types", {}))
        secrets += _secrets(own.get("secrets", []))
    try:
        names = Names(types)
    except TypeDeclarationError as error:
        raise StageContractError(f"types: {error}") from None
    arguments, outputs = (
        read_fields(section, declared[section], names) if section in declared else None
        for section in ("arguments", "outputs")
    )
    takes = Signature("argument", arguments)
    _check_payloads(cls)
    return StageSpec(
        description=read_prose(declared.get("description")),
        icon=str(declared.get("icon") or ""),
        icon_mono=bool(declared.get("icon_mono")),
        color=declared.get("color") and str(declared["color"]),
        arguments=arguments,
        outputs=outputs,
        defaults={f.name: f.default for f in takes.fields.values() if f.default is not MISSING},
        required=takes.required,
        reserve=reserve,
        secrets=tuple(dict.fromkeys(secrets)),
        takes=takes,
        gives=Signature("output", outputs),
    )


def _types(declared: Any) -> dict[str, Any]:
    if not isinstance(declared, dict):
        raise StageContractError(f"types must map names to types, not {declared!r}")
    return declared


def _secrets(declared: Any) -> list[str]:
    if not isinstance(declared, list | tuple) or not all(isinstance(n, str) for n in declared):
        raise StageContractError(f"secrets must be a list of names, not {declared!r}")
    return list(declared)


def _check_payloads(cls: type) -> None:
    for attribute in ("allowed_events", "allowed_inputs"):
        for message in getattr(cls, attribute, ()):
            try:
                payload_type(message.payload_schema)
            except TypeDeclarationError as error:
                raise StageContractError(f"{attribute}: '{message.type}': {error}") from None


def _reservation(declared: Any) -> dict[str, Amount | cel.Program]:
    if not isinstance(declared, Mapping) or not all(isinstance(meter, str) for meter in declared):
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
    if program.reads_time:
        raise StageContractError(f"reserve.{meter}: now() is not available in a reserve")
    return program


def describe(cls: "type[BaseStage]", locale: str | None = None) -> dict[str, Any]:
    """A stage's spec as JSON. With no `locale`, prose keeps all of its translations."""
    spec = spec_of(cls)
    return {
        "stage_name": getattr(cls, "stage_name", cls.__name__),
        "description": translate(spec.description, locale),
        "category": cls.category,
        "icon": spec.icon,
        "icon_mono": spec.icon_mono,
        "color": spec.color,
        "arguments": [_describe_field(f, locale) for f in (spec.arguments or {}).values()],
        "outputs": [_describe_field(f, locale) for f in (spec.outputs or {}).values()],
        "allowed_events": [_describe_message(event, locale) for event in cls.allowed_events],
        "allowed_inputs": [_describe_message(asked, locale) for asked in cls.allowed_inputs],
        "reserve": {meter: getattr(held, "source", held) for meter, held in spec.reserve.items()},
        "secrets": list(spec.secrets),
        "timeout": cls.timeout,
        "skipable": cls.skipable,
    }


def _describe_field(field: Field, locale: str | None) -> dict[str, Any]:
    from stageflow.stages.schemas import field_schema  # here, to keep `import stageflow` short

    described = {
        "name": field.name,
        "type": field.type,
        "optional": field.optional,
        "description": translate(field.description, locale),
        "schema": field_schema(field),
    }
    if field.default is not MISSING:
        described["default"] = to_json(field.default)
    return described


def _describe_message(message: EventSpec | InputSpec, locale: str | None) -> dict[str, Any]:
    return {
        **to_json(message._asdict()),
        "description": translate(message.description, locale),
        "payload_schema": schema_to_json(message.payload_schema),
    }
