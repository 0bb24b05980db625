"""Stages that make text."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime
from string import Formatter
from typing import Any, Final

from stageflow.builtins.base import BuiltinStage, builtin
from stageflow.builtins.text import TextBuilder, printed
from stageflow.stages.spec import field

MAX_FORMAT: Final = 100
"""Characters in the part of a placeholder after its colon."""

_CONVERSIONS: Final[dict[str, Callable[[Any], str]]] = {"s": str, "r": repr, "a": ascii}


@builtin(
    "⋯",
    "Join values into one string",
    "Склеивает значения в одну строку",
    arguments={
        "parts": field("list", "The values to join", "Что склеить"),
        "separator": field("string", "Goes between them", "Что ставить между ними", default=""),
    },
    outputs={"value": field("string", "The joined text", "Склеенный текст")},
)
class ConcatStage(BuiltinStage):
    category = "builtin.strings"

    async def run(self) -> None:
        parts, separator = self.sequence("parts"), self.arguments["separator"]
        text = TextBuilder(self)
        for index, part in enumerate(parts):
            if index:
                text.add(separator)
            await text.write(part)
        self.set_outputs({"value": await text.finish()})


@builtin(
    "{}",
    "Fill in a text's placeholders",
    "Заполняет пропуски в тексте",
    arguments={
        "template": field(
            "string", "Text with {name} or {price:.2f}", "Текст с {name} или {x:.2f}"
        ),
        "*": field("any", "Fills the placeholder of its name", "Значения по именам", optional=True),
    },
    outputs={"value": field("string", "The filled text", "Заполненный текст")},
)
class TemplateStage(BuiltinStage):
    category = "builtin.strings"

    async def run(self) -> None:
        self._converted: dict[tuple[str, str], str] = {}
        self._converted_length = 0
        text = TextBuilder(self)
        for literal, name, style, conversion in self._parse(self.arguments["template"]):
            await text.write(literal)
            if name is not None:
                value = await self._convert(name, conversion) if conversion else self._value(name)
                if style := style and await self._expand(style):
                    text.require_room(_padding(value, style))
                    value = self._format(name, value, style)
                await text.write(value)
        self.set_outputs({"value": await text.finish()})

    def _parse(self, template: str) -> Iterator[tuple[str, str | None, str | None, str | None]]:
        try:
            yield from Formatter().parse(template)
        except ValueError as error:
            raise self.refusal(f"the template cannot be read: {error}") from None

    def _value(self, name: str) -> Any:
        if not name.isidentifier():
            raise self.refusal(
                f"placeholder '{{{name:.80}}}' is not an argument name;"
                " attributes, indexes and positions are not allowed"
            )
        if name == "template" or name not in self.arguments:
            raise self.refusal(f"the template names '{name:.80}', and there is no such argument")
        return self.arguments[name]

    async def _convert(self, name: str, letter: str) -> str:
        if letter not in _CONVERSIONS:
            raise self.refusal(f"unknown conversion '!{letter}'; there are !s, !r and !a")
        # Kept and counted, because `{x!r:.0}` prints all of x and adds nothing to the result.
        if (name, letter) not in self._converted:
            converted = await printed(self, self._value(name), _CONVERSIONS[letter])
            self._converted[name, letter] = converted
            self._converted_length += len(converted)
            TextBuilder(self).require_room(self._converted_length)
        return self._converted[name, letter]

    async def _expand(self, style: str) -> str:
        """Fill in a format's own placeholders, as in `{price:>{width}}`."""
        if "{" not in self._short(style):
            return style
        expanded = ""
        for literal, name, inner, conversion in self._parse(style):
            if inner or conversion:
                raise self.refusal("a placeholder inside a format must be a bare name")
            filling = "" if name is None else await printed(self, self._value(name))
            expanded = self._short(expanded + literal + filling)
        return expanded

    def _short(self, style: str) -> str:
        if len(style) > MAX_FORMAT:
            raise self.refusal(f"a format has more than {MAX_FORMAT} characters")
        return style

    def _format(self, name: str, value: Any, style: str) -> str:
        try:
            return format(value, style)
        except (ValueError, TypeError, OverflowError) as error:
            raise self.refusal(f"cannot format '{name:.80}' as '{style}': {error}") from None


def _padding(value: Any, style: str) -> int:
    """How long a format's widths and precision would make its result. Small ones are left out."""
    if isinstance(value, str):
        style = re.sub(r"\.\d+s?\Z", "", style)  # a string's precision only shortens it
    numbers = [number for number in map(int, re.findall(r"\d+", style)) if number >= 1000]
    # A timestamp's format may hold many directives, each with a width.
    return sum(numbers) if isinstance(value, datetime) else max(numbers, default=0)
