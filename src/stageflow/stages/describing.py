"""A stage's spec as JSON, for clients."""

from typing import TYPE_CHECKING, Any

from stageflow.stages.fields import Field, translate
from stageflow.stages.payloads import schema_to_json
from stageflow.stages.schemas import field_schema
from stageflow.stages.spec import EventSpec, InputSpec, spec_of
from stageflow.values import MISSING, to_json

if TYPE_CHECKING:
    from stageflow.stages.base import BaseStage


def describe(cls: "type[BaseStage]", locale: str | None = None) -> dict[str, Any]:
    """With no `locale`, prose keeps all of its translations."""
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
