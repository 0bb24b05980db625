"""The class that stands for a function: a spec from its signature, and a `run` that calls it."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from types import NoneType, SimpleNamespace
from typing import Any, get_type_hints

from stageflow.exceptions import StageContractError
from stageflow.stages.base import BaseStage, StageContext
from stageflow.stages.docstring import KEYS
from stageflow.stages.fields import unknown_key
from stageflow.stages.functions.arguments import Converted, Parameter, Parameters
from stageflow.stages.functions.prose import read_prose
from stageflow.stages.functions.results import ReturnType
from stageflow.stages.spec import spec_of


def stage_class(
    function: Callable[..., Any],
    name: str,
    options: dict[str, Any],
    allowed: tuple[str, ...],
    scope: Mapping[str, Any],
) -> type[BaseStage]:
    """`StageContractError` names what cannot be described. `scope` resolves quoted annotations."""
    summary, described = read_prose(function.__doc__)
    try:
        _check(function, options, allowed)
        context, parameters, result = _read_signature(function, described, scope)
    except StageContractError as error:
        raise StageContractError(f"{name}: {error}") from None
    declared = {"description": summary} | {key: options[key] for key in KEYS if key in options}
    declared["arguments"] = {each.field.name: each.field for each in parameters}
    declared["outputs"] = {field.name: field for field in result.fields}
    namespace = {key: held for key, held in options.items() if key not in KEYS}
    if "reservation" in namespace:
        namespace["reservation"] = staticmethod(namespace["reservation"])
    namespace |= {"__module__": function.__module__, "_declared": declared}
    cls: Any = type(name, (StageContext,), namespace | {"run": _runner(function, context, result)})
    cls._spec = spec_of(cls)._replace(takes=Parameters(parameters))
    return cls  # type: ignore[no-any-return]


def _check(function: Any, options: dict[str, Any], allowed: tuple[str, ...]) -> None:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise StageContractError("a stage cannot yield; send each piece with ctx.emit")
    for key in options:
        if key in ("arguments", "outputs", "types"):
            raise StageContractError(f"a function's {key} are read from its annotations")
        if key not in allowed:
            raise StageContractError(unknown_key(key, allowed))


def _read_signature(
    function: Callable[..., Any], described: Mapping[str, str], scope: Mapping[str, Any]
) -> tuple[str | None, list[Parameter], ReturnType]:
    """The name of the parameter for the context, the other parameters, and what is returned."""
    signature = inspect.signature(function)
    resolve = partial(_resolve, getattr(inspect.unwrap(function), "__globals__", {}), scope)
    context, parameters = None, []
    for name, parameter in signature.parameters.items():
        try:
            if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
                raise StageContractError("a graph passes arguments by name")
            if parameter.annotation is parameter.empty:
                raise StageContractError("it needs an annotation; write Any to admit every value")
            annotation = resolve(parameter.annotation)
            if annotation not in (StageContext, StageContext | None):
                parameters.append(Parameter(parameter, annotation, described.get(name, ""), scope))
            elif context is not None:
                raise StageContractError(f"'{context}' is the StageContext already")
            else:
                context = name
        except StageContractError as error:
            raise StageContractError(f"parameter '{name}': {error}") from None
    try:
        written = signature.return_annotation
        annotation = Any if written is signature.empty else resolve(written)
        result = ReturnType(
            NoneType if annotation is None else annotation, described.get("return", ""), scope
        )
    except StageContractError as error:
        raise StageContractError(f"the return type: {error}") from None
    if written is signature.empty:
        result.allow_nothing()
    return context, parameters, result


def _resolve(module: dict[str, Any], scope: Mapping[str, Any], annotation: Any) -> Any:
    holder = SimpleNamespace(__annotations__={"it": annotation})
    try:
        return get_type_hints(holder, module, dict(scope), include_extras=True)["it"]
    except (NameError, AttributeError, SyntaxError, TypeError) as error:
        raise StageContractError(f"its annotation cannot be read: {error}") from None


def _runner(function: Callable[..., Any], context: str | None, result: ReturnType) -> Any:
    def call(stage: StageContext) -> Any:
        given: Mapping[str, Any] = stage.arguments
        if type(given) is Converted:
            given = given.objects
        return function(**given) if context is None else function(**{**given, context: stage})

    async def finish(stage: StageContext, pending: Any) -> None:
        result.deliver(stage, await pending)

    async def run(stage: StageContext) -> None:
        result.deliver(stage, await call(stage))

    def run_in_thread(stage: StageContext) -> Any:
        returned = call(stage)
        if inspect.isawaitable(returned):  # an async function behind a plain decorator
            return finish(stage, returned)
        return result.deliver(stage, returned)

    return run if inspect.iscoroutinefunction(function) else run_in_thread
