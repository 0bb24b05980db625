"""JSON text to a frozen value and back, in pieces that can be interrupted."""

import json
from typing import Any, Final

from stageflow.builtins.containers import BATCH, ContainerStage
from stageflow.builtins.text import TextBuilder, unwrapped
from stageflow.graph.files import JsonError, parse_json
from stageflow.values import MAX_DEPTH, freeze, to_json

MAX_MARKS: Final = 500_000
"""Commas and opening brackets, which bound the values that one call of the parser builds."""

_encode = json.JSONEncoder(ensure_ascii=False).encode


async def read(stage: ContainerStage, text: str) -> Any:
    if sum(map(text.count, ",[{")) > MAX_MARKS:
        raise stage.refusal(f"the text has more than {MAX_MARKS:,} commas and opening brackets")
    try:
        value = parse_json(unwrapped(text))
    except JsonError as error:
        raise stage.refusal(f"the text is not JSON: {error.problems[0].message}") from None
    return await _frozen(stage, value, 1) if isinstance(value, list | dict) else value


async def _frozen(stage: ContainerStage, value: Any, level: int) -> Any:
    """From the inside out, so that no step is long and each original is freed as it goes."""
    if level > MAX_DEPTH:
        raise stage.refusal(f"the text nests more than {MAX_DEPTH} levels deep")
    for count, key in enumerate(value if isinstance(value, dict) else range(len(value))):
        if isinstance(value[key], (list, dict)):
            value[key] = await _frozen(stage, value[key], level + 1)
        if not count % BATCH:
            await stage._attempt.yield_if_due()
    if len(value) <= BATCH:
        frozen = freeze(value)
        stage.weight(frozen)
        return frozen
    weight = await stage.weigh(value)
    stage.require_room(weight, len(value))
    return await stage.seal(value, weight, MAX_DEPTH)


async def written(stage: ContainerStage, value: Any, indent: int = 0) -> str:
    text = TextBuilder(stage)
    await _write(stage, text, value, " " * indent, "\n" if indent else "")
    return await text.finish()


async def _write(
    stage: ContainerStage, text: TextBuilder, value: Any, indent: str, margin: str
) -> None:
    if not isinstance(value, (list, dict)):
        await text.write(scalar(stage, value))
        return
    is_dict, inner = isinstance(value, dict), margin + indent
    text.add("{" if is_dict else "[")
    for index, member in enumerate(value):
        text.add(f",{inner}" if index else inner)
        if is_dict:
            key = scalar(stage, member)
            key = key if key.startswith('"') else _encode(key)
            text.add(f"{key}:{indent[:1]}")
        await _write(stage, text, value[member] if is_dict else member, indent, inner)
    await text.write((margin if value else "") + ("}" if is_dict else "]"))


def scalar(stage: ContainerStage, value: Any) -> str:
    try:
        return repr(value) if type(value) is int else _encode(to_json(value))
    except ValueError:
        raise stage.refusal("a number has too many digits to print") from None
