"""The `terminal` node."""

from typing import Any, ClassVar

from stageflow.document.base import NO_ITEMS, BaseNode, Name, Retrier, Uses, declare_reads


class TerminalNode(BaseNode, frozen=True, kw_only=True, tag="terminal"):
    """Ends the run, or its subpipeline, with a literal `result` and the variables `artifacts`."""

    type: ClassVar[str] = "terminal"
    link_fields: ClassVar[tuple[str, ...]] = ()
    retry: ClassVar[list[Retrier]] = NO_ITEMS

    result: dict[str, Any] | None = None
    artifacts: list[Name] = NO_ITEMS

    def declare(self, uses: Uses) -> None:
        uses.passes_on(self.result, "result")
        declare_reads(uses, self.artifacts, "artifacts")
