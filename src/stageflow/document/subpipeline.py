"""The `subpipeline` node."""

from typing import ClassVar

from stageflow.document.base import NO_ITEMS, NO_KEYS, BaseNode, Link, Name, Retrier, Uses


class SubpipelineNode(BaseNode, frozen=True, kw_only=True, tag="subpipeline"):
    """Calls a subpipeline. `inputs` is `{child: parent}`, `artifact_outputs` `{parent: child}`."""

    type: ClassVar[str] = "subpipeline"

    subpipeline_id: Name
    inputs: dict[Name, Name] = NO_KEYS
    artifact_outputs: dict[Name, Name] = NO_KEYS
    result_output: Name | None = None
    retry: list[Retrier] = NO_ITEMS
    next: Link = None

    def declare(self, uses: Uses) -> None:
        for inner, outer in self.inputs.items():
            uses.names(inner, ("inputs", inner))
            uses.reads(outer, ("inputs", inner))
        for outer, inner in self.artifact_outputs.items():
            uses.names(inner, ("artifact_outputs", outer))
            uses.writes(outer, ("artifact_outputs", outer))
        uses.writes(self.result_output, ("result_output",))
