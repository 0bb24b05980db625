"""Checks and compiles what a stage class and its bases declare."""

from collections.abc import Mapping
from typing import Any

from stageflow import cel
from stageflow.exceptions import ExpressionError, StageContractError, TypeDeclarationError
from stageflow.metering.meters import Amount, check_amount
from stageflow.stages.docstring import read_docstring
from stageflow.stages.fields import Signature, read_fields, read_prose
from stageflow.stages.payloads import payload_type
from stageflow.stages.spec import StageSpec
from stageflow.stages.spellings import Names
from stageflow.values import MISSING


def read_spec(cls: type) -> StageSpec:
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
