"""The `types` and `variables` of one pipeline or subpipeline."""

from functools import partial
from typing import Any

from stageflow.document import Document
from stageflow.exceptions import TypeDeclarationError
from stageflow.graph.problems import Place, Report
from stageflow.typesystem import ANY, Type, parse_type
from stageflow.wording import dotted


class Declarations:
    """Reads them at once. A malformed one goes to `report`; an unknown name waits in `unknown`."""

    def __init__(
        self, document: Document, outer: "Declarations | None", place: Place, report: Report
    ) -> None:
        self._outer = outer
        self._place = place
        self.unknown: dict[tuple[str, str, str], None] = {}
        """The section, the key and the name used there, as an ordered set."""
        # Every name exists before any is read, so that they may refer to each other.
        self.named = {name: Type(name, named=True) for name in document.types}
        for name, declaration in document.types.items():
            self.named[name].parts.append(self._read("types", name, declaration, report))
        self.variables = {
            name: self._read("variables", name, declaration, report)
            for name, declaration in document.variables.items()
        }

    def find(self, name: str) -> Type | None:
        scope: Declarations | None = self
        while scope is not None and name not in scope.named:
            scope = scope._outer
        return None if scope is None else scope.named[name]

    def _read(self, section: str, key: str, declaration: Any, report: Report) -> Type:
        if report.full:
            return ANY
        try:
            return parse_type(declaration, partial(self._resolve, section, key))
        except TypeDeclarationError as error:
            place = self._place.at(section, key)
            report.add(place, error.args[0], label=dotted((section, key)))
            return ANY

    def _resolve(self, section: str, key: str, name: str) -> Type:
        found = self.find(name)
        if found is None:
            self.unknown[section, key, name] = None
        return found or ANY
