"""Stages that check, fail, report and pause."""

from math import inf
from typing import Final

from stageflow.builtins.base import BuiltinStage, builtin
from stageflow.builtins.text import printed
from stageflow.stages.spec import field
from stageflow.values import freeze, json_size

_LONGEST_SLEEP: Final = 10**9  # for ever, in a number that every event loop takes


@builtin(
    "✓",
    "Raise AssertionError unless a condition holds",
    "Вызывает AssertionError, если условие неверно",
    arguments={
        "condition": field("string", "CEL over vars", "Выражение CEL над vars"),
        "message": field("any", "The error's text", "Текст ошибки", default="assertion failed"),
        "*": field("any", "Read as vars.<name>", "Доступны как vars.<имя>", optional=True),
    },
)
class AssertStage(BuiltinStage):
    category = "builtin.logic"

    async def run(self) -> None:
        if not self.holds(self.condition(), {"vars": self.others("condition", "message")}):
            raise AssertionError(await printed(self, self.arguments["message"]))


@builtin(
    "✕",
    "Raise RuntimeError",
    "Вызывает RuntimeError",
    arguments={"message": field("any", "The error's text", "Текст ошибки", default="fail")},
)
class FailStage(BuiltinStage):
    category = "builtin.logic"

    async def run(self) -> None:
        raise RuntimeError(await printed(self, self.arguments["message"]))


@builtin(
    "✎",
    "Report its arguments in a log event",
    "Сообщает свои аргументы в событии log",
    arguments={
        "message": field("any", "What happened", "Что произошло", default=""),
        "*": field("any", "More fields for the event", "Другие поля события", optional=True),
    },
)
class LogStage(BuiltinStage):
    category = "builtin.logic"

    async def run(self) -> None:
        payload = freeze(self.arguments)
        limit = self._attempt.size_limit
        if limit != inf:  # many arguments can each name the same large variable
            self._attempt.require_size(json_size(payload, limit))
        self.emit("log", payload)


@builtin(
    "⏱",
    "Pause this road, on the run's clock",
    "Делает паузу; время идёт в счёт запуска",
    arguments={"seconds": field("number", "How long", "Длительность", default=0)},
)
class SleepStage(BuiltinStage):
    category = "builtin.logic"
    pure = False

    async def run(self) -> None:
        seconds = self.arguments["seconds"]
        if seconds != seconds:
            raise self.refusal("'seconds' must be a number, got NaN")
        import asyncio  # here, so that `import stageflow` does not load it

        await asyncio.sleep(min(max(seconds, 0), _LONGEST_SLEEP))
