"""The pipeline format: one struct for each JSON object, and one module for each type of node.

The reader, its error messages and the JSON Schema all derive from these declarations.
"""

from typing import Annotated, Any, Final, Literal, get_args

from msgspec import Meta, field

from stageflow.document.agent import AgentNode as AgentNode
from stageflow.document.base import EXPRESSION as EXPRESSION
from stageflow.document.base import MAX_NAME, NO_KEYS, Name, Part
from stageflow.document.base import BaseNode as BaseNode
from stageflow.document.base import Path as Path
from stageflow.document.base import Retrier as Retrier
from stageflow.document.choice import ConditionNode as ConditionNode
from stageflow.document.choice import SwitchNode as SwitchNode
from stageflow.document.durations import duration_seconds as duration_seconds
from stageflow.document.each import MapNode as MapNode
from stageflow.document.entry import EntryNode as EntryNode
from stageflow.document.guard import TryNode as TryNode
from stageflow.document.parallel import ParallelNode as ParallelNode
from stageflow.document.sleep import SleepNode as SleepNode
from stageflow.document.stage import StageNode as StageNode
from stageflow.document.subpipeline import SubpipelineNode as SubpipelineNode
from stageflow.document.terminal import TerminalNode as TerminalNode
from stageflow.document.wait import WaitNode as WaitNode

Node = (
    EntryNode
    | StageNode
    | ConditionNode
    | SwitchNode
    | TerminalNode
    | ParallelNode
    | MapNode
    | TryNode
    | SubpipelineNode
    | WaitNode
    | SleepNode
    | AgentNode
)
"""The table of node types. The reader, the schema, validation and policies all follow it."""

NODE_CLASSES: Final[dict[str, type[Node]]] = {cls.type: cls for cls in get_args(Node)}


class Document(Part, frozen=True, kw_only=True):
    """A pipeline. It starts at the node `entry`, or else at its one node of type `entry`.

    `variables` gives variables their types, and `types` names types.
    """

    nodes: Annotated[list[Node], Meta(min_length=1)]
    entry: Annotated[str, Meta(max_length=MAX_NAME)] | None = None
    subpipelines: dict[Name, Any] = NO_KEYS
    types: dict[Name, Any] = NO_KEYS
    variables: dict[Name, Any] = NO_KEYS
    metadata: dict[str, Any] = NO_KEYS
    version: Literal[1] = 1
    api_version: str | None = None
    schema: str | None = field(default=None, name="$schema")


def live_retriers(node: Node) -> list[Retrier]:
    """A node's retriers, less those behind one that matches every error."""
    for index, retrier in enumerate(node.retry):
        if "*" in retrier.error_equals:
            return node.retry[: index + 1]
    return node.retry


def most_attempts(node: Node) -> int:
    """Each retrier counts its own failures, and they share the first attempt."""
    return 1 + sum(retrier.max_attempts - 1 for retrier in live_retriers(node))
