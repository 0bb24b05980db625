"""Stages that make one object from others."""

from typing import Any

from stageflow.builtins.base import builtin
from stageflow.builtins.containers import ContainerStage, batches
from stageflow.stages.spec import field
from stageflow.values import FrozenDict, FrozenList

_SOURCE = field("object?", "The object to start from", "Исходный объект")


class _DictStage(ContainerStage):
    category = "builtin.dicts"

    async def select(self, source: FrozenDict, keys: FrozenList | FrozenDict) -> dict[Any, Any]:
        """The entries of `source` under `keys`, in the order of `keys`."""
        entries: dict[Any, Any] = {}
        for batch in batches(keys):
            try:
                entries.update((key, source[key]) for key in batch if key in source)
            except TypeError:
                raise self.refusal("'keys' must hold keys, not lists or objects") from None
            await self._attempt.yield_if_due()
        return entries


@builtin(
    "∪",
    "Lay one object's keys over another's",
    "Накладывает ключи одного объекта на другой",
    arguments={
        "src": field("object?", "Wins where both have a key", "Побеждает при совпадении ключей"),
        "dst": field("object", "The object underneath", "Объект-основа", default={}),
    },
    outputs={"merged": field("object", "The keys of both", "Ключи обоих объектов")},
)
class MergeDictStage(_DictStage):
    category = "builtin.vars"

    async def run(self) -> None:
        over, under = self.mapping("src"), self.mapping("dst")
        covered = await self.select(under, over)
        weight = self.weight(over) + self.weight(under) - await self.weigh(covered)
        self.require_room(weight, len(over) + len(under) - len(covered))
        merged = under.copy()
        for batch in batches(over.items()):
            await self._attempt.yield_if_due()
            merged.update(batch)
        merged = await self.seal(merged, weight, max(over.depth, under.depth))
        if not covered:
            self.keep_checks(merged, under, len(under))
        self.set_outputs({"merged": merged})


@builtin(
    "⊂",
    "Keep only some keys of an object",
    "Оставляет в объекте только нужные ключи",
    arguments={"src": _SOURCE, "keys": field("list?", "The keys to keep", "Какие ключи оставить")},
    outputs={"result": field("object", "The keys that were there", "Найденные ключи")},
)
class PickKeysStage(_DictStage):
    async def run(self) -> None:
        source = self.mapping("src")
        picked = await self.select(source, self.sequence("keys"))
        weight = await self.weigh(picked)
        self.set_outputs({"result": await self.seal_subset(picked, weight, source)})


@builtin(
    "⊘",
    "Leave some keys out of an object",
    "Убирает из объекта лишние ключи",
    arguments={"src": _SOURCE, "keys": field("list?", "The keys to drop", "Какие ключи убрать")},
    outputs={"result": field("object", "What is left", "Всё, что осталось")},
)
class DropKeysStage(_DictStage):
    async def run(self) -> None:
        source = self.mapping("src")
        dropped = await self.select(source, self.sequence("keys"))
        weight = self.weight(source) - await self.weigh(dropped)
        rest = source.copy()
        for batch in batches(dropped):
            await self._attempt.yield_if_due()
            for key in batch:
                del rest[key]
        self.set_outputs({"result": await self.seal_subset(rest, weight, source)})
