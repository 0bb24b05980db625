"""Stages that make one list from another."""

from typing import Any

from stageflow.builtins.base import builtin
from stageflow.builtins.containers import ContainerStage
from stageflow.builtins.fingerprints import Fingerprints
from stageflow.stages.spec import field
from stageflow.values import FrozenList, GrownList, concat, freeze, grow

_HEAD = field("list", "The list to add to", "Список, который нужно дополнить", default=[])
_LONGER = field("list", "The longer list", "Дополненный список")
_ITEMS = field("list", "The list to start from", "Исходный список")
_KEPT = field("list", "The items kept, in their order", "Оставшиеся элементы в прежнем порядке")


class _ListStage(ContainerStage):
    category = "builtin.lists"

    def give_extended(self, tail: FrozenList) -> None:
        head = self.arguments.get("list")
        if type(head) is not GrownList:
            head = self.sequence("list")
        self.require_room(self.weight(head) + self.weight(tail), len(head) + len(tail))
        self.set_outputs({"list": (grow if self._grown_arguments else concat)(head, tail)})

    async def give_subset(self, kept: list[Any], items: FrozenList) -> None:
        weight = await self.weigh(kept)
        self.set_outputs({"list": await self.seal_subset(kept, weight, items)})


@builtin(
    "⊕",
    "Add one item to the end of a list",
    "Добавляет один элемент в конец списка",
    arguments={"list": _HEAD, "value": field("any", "The new item", "Новый элемент")},
    outputs={"list": _LONGER},
)
class AppendListStage(_ListStage):
    _grown_arguments = ("list",)

    async def run(self) -> None:
        self.give_extended(freeze([self.arguments["value"]]))


@builtin(
    "⧺",
    "Join two lists end to end",
    "Соединяет два списка в один",
    arguments={"list": _HEAD, "items": field("list", "The new items", "Новые элементы")},
    outputs={"list": _LONGER},
)
class ExtendListStage(_ListStage):
    _grown_arguments = ("list",)

    async def run(self) -> None:
        self.give_extended(self.sequence("items"))


@builtin(
    "▽",
    "Keep the items for which a condition holds",
    "Отбирает элементы, для которых условие верно",
    arguments={
        "items": _ITEMS,
        "condition": field("string", "CEL over item and vars", "Выражение CEL над item и vars"),
        "*": field("any", "Read as vars.<name>", "Доступны как vars.<имя>", optional=True),
    },
    outputs={"list": _KEPT},
)
class FilterListStage(_ListStage):
    async def run(self) -> None:
        items, condition = self.sequence("items"), self.condition()
        others = self.others("items", "condition")
        kept = []
        for item in items:
            if self.holds(condition, {"item": item, "vars": others}):
                kept.append(item)
            await self._attempt.yield_if_due()
        await self.give_subset(kept, items)


@builtin(
    "≠",
    "Keep the first of each group of equal items",
    "Оставляет первый из одинаковых элементов",
    arguments={"items": _ITEMS},
    outputs={"list": _KEPT},
)
class UniqueListStage(_ListStage):
    async def run(self) -> None:
        items = self.sequence("items")
        fingerprints = Fingerprints(self._attempt)
        firsts: dict[str, Any] = {}
        for item in items:
            firsts.setdefault(await fingerprints.of(item), item)
        await self.give_subset(list(firsts.values()), items)


@builtin(
    "⊖",
    "Take one item out of a list",
    "Вынимает из списка один элемент",
    arguments={
        "items": _ITEMS,
        "index": field("int", "From 0; -1 is the last", "Счёт с 0; -1 — последний", default=-1),
    },
    outputs={"list": _KEPT, "popped": field("any", "The item taken", "Вынутый элемент")},
)
class PopListStage(_ListStage):
    async def run(self) -> None:
        items, index = self.sequence("items"), self.arguments["index"]
        if not items:
            raise self.refusal("cannot pop from an empty list")
        if not -len(items) <= index < len(items):
            shown = index if index.bit_length() <= 64 else "beyond 64 bits"
            raise self.refusal(f"index {shown} is out of range for a list of length {len(items)}")
        weight = self.weight(items) - self.weight(freeze([items[index]]))
        rest = items.copy()
        popped = rest.pop(index)
        self.set_outputs({"list": await self.seal_subset(rest, weight, items), "popped": popped})
