"""What a function returns: its outputs as fields, and turning the object into their JSON form."""

from collections.abc import Mapping
from dataclasses import is_dataclass
from types import NoneType
from typing import Annotated, Any, Final, get_args, get_origin

from pydantic import BaseModel, RootModel, ValidationError
from pydantic_core import PydanticSerializationError
from typing_extensions import is_typeddict

from stageflow.exceptions import StageContractError
from stageflow.stages.base import BaseStage
from stageflow.stages.fields import Field
from stageflow.stages.functions.annotations import Annotation, first_problem, spell
from stageflow.stages.spec import spec_of
from stageflow.typesystem.json_schema import DEFS
from stageflow.values import FrozenDict, FrozenList, type_name

RESULT: Final = "result"
_AS_THEY_ARE: Final = frozenset({str, int, float, bool, NoneType, bytes, FrozenList, FrozenDict})


class ReturnType:
    def __init__(self, annotation: Any, description: str, scope: Mapping[str, Any]) -> None:
        read = Annotation(annotation, "serialization", scope)
        self._validator, self._serializer = read.adapter.validator, read.adapter.serializer
        self._is_json = read.is_only("float", "bytes", "list", "dict")
        """Whether the checker's own look at the output is all that it needs."""
        self._is_loose = read.is_only("float", "bytes", "list", "dict", "any")
        self._may_be_nothing = annotation is NoneType
        schema = read.defs.get(read.schema.get("$ref", "").removeprefix(DEFS), read.schema)
        self._is_spread = _is_record(annotation) and "properties" in schema
        self.fields: list[Field] = []
        if self._is_spread:
            for name, held in schema["properties"].items():
                is_sure = name in schema.get("required", ()) or "default" in held
                self.fields.append(read.field(name, held)._replace(optional=not is_sure))
            if others := schema.get("additionalProperties"):
                self.fields.append(read.field("*", {} if others is True else others))
        elif annotation is not NoneType:
            self.fields.append(read.field(RESULT, read.schema, description))

    def allow_nothing(self) -> None:
        """With no annotation, a function may as well return nothing."""
        self._may_be_nothing = True
        self.fields = [field._replace(optional=True) for field in self.fields]

    def deliver(self, stage: BaseStage, returned: Any) -> None:
        if returned is None and self._may_be_nothing:
            return
        if not (self._is_json or (self._is_loose and type(returned) in _AS_THEY_ARE)):
            returned = self._as_json(stage, returned)
        outputs = returned if self._is_spread else {RESULT: returned}
        stage._outputs = outputs if stage._outputs is None else stage._outputs | outputs

    def _as_json(self, stage: BaseStage, returned: Any) -> Any:
        try:
            sound = self._validator.validate_python(returned, strict=True)
            return self._serializer.to_python(sound, mode="json", by_alias=True, warnings=False)
        except ValidationError as error:
            path, text = first_problem(error)
        except (PydanticSerializationError, UnicodeDecodeError) as error:
            path, text = [], str(error)
        where = f"{stage.stage_id}: {stage.stage_name}"
        if self._is_spread and not path:
            refusal = StageContractError(
                f"{where}: it returned {type_name(returned)}{spell([], text)}"
            )
            refusal.field = "*"
            raise refusal
        name = str(path.pop(0)) if self._is_spread else RESULT
        raise spec_of(type(stage)).gives.refusal(where, name, spell(path, text))


def _is_record(annotation: Any) -> bool:
    if get_origin(annotation) is Annotated:
        annotation = get_args(annotation)[0]
    cls = get_origin(annotation) or annotation
    if isinstance(cls, type) and issubclass(cls, BaseModel):
        return not issubclass(cls, RootModel)
    return is_dataclass(cls) or is_typeddict(cls)
