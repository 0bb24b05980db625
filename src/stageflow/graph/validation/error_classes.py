"""Warnings about a name in `error_equals` that no error can match."""

from typing import Final

from stageflow.graph.catalog import Catalog
from stageflow.graph.problems import Report
from stageflow.graph.validation.dataflow import Dataflow
from stageflow.phrases import Phrase
from stageflow.stages.registry import get_stage
from stageflow.values.lazy import cached_property

_UNCATCHABLE: Final = {
    "BudgetExceeded": Phrase("hint.block_budget"),
    "PolicyViolationError": Phrase("hint.ends_run"),
}


class ErrorClasses:
    def __init__(self, catalog: Catalog, report: Report) -> None:
        self._catalog = catalog
        self._report = report

    def check(self, flow: Dataflow) -> None:
        for node, path, names in flow.caught:
            for index, name in enumerate(names):
                if name != "*" and not self._report.full and (doubt := self._doubt(name)):
                    self._report.warn(flow.graph.locate(node, *path, index), *doubt)

    def _doubt(self, name: str) -> tuple[Phrase, Phrase] | None:
        bare = name.rpartition(".")[2]
        if bare in _UNCATCHABLE:
            return Phrase("unknown_error.uncatchable", name=name), _UNCATCHABLE[bare]
        if bare in self._loaded:
            return None
        hint = self._report.suggest(bare, self._offered) or Phrase("hint.error_class")
        return Phrase("unknown_error", name=name), hint

    @cached_property
    def _loaded(self) -> dict[str, set[type]]:
        found: dict[str, set[type]] = {}
        pending: list[type] = [BaseException]
        while pending:
            cls = pending.pop()
            found.setdefault(cls.__name__, set()).add(cls)
            pending += type.__subclasses__(cls)
        return found

    @cached_property
    def _offered(self) -> list[str]:
        """What a hint may name: Python's errors, ours, and those of the stages that are allowed."""
        packages = {"builtins", "stageflow"}
        for module in {get_stage(name).__module__ for name in self._catalog.names}:
            packages.add(module.partition(".")[0])
        return [
            name
            for name, classes in self._loaded.items()
            if name not in _UNCATCHABLE
            and any(cls.__module__.partition(".")[0] in packages for cls in classes)
        ]
