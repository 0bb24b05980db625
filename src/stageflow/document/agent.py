"""The `agent` node, and the nodes that its turns and its tools amount to."""

import re
from collections.abc import Set
from fractions import Fraction
from typing import Annotated, Any, ClassVar, Final

from msgspec import Meta, field

from stageflow.document.base import (
    EXPRESSION,
    NO_ITEMS,
    NO_KEYS,
    BaseNode,
    Link,
    Name,
    Path,
    Retrier,
    Uses,
    Wanted,
    declare_outputs,
)
from stageflow.document.budgets import Ceiling, exact_ceilings
from stageflow.document.stage import Arguments, StageNode
from stageflow.document.subpipeline import SubpipelineNode
from stageflow.phrases import Phrase

CHAT_STAGE: Final = "ChatStage"
APPROVAL: Final = "approval"
"""The type of the answer that an approval waits for."""
OUTPUTS: Final = {"text": "string", "messages": "list", "data": "any"}
"""With their types."""

MAX_TURNS: Final = 1_000
MAX_TOOLS: Final = 128
MAX_CALLS: Final = 128
"""In one turn."""
TOOL_NAME: Final = r"\A[a-zA-Z0-9_-]{1,64}\Z"
"""What providers take as the name of a function."""

_TEXT: Final = Wanted((str,), Phrase("gives.string"))
_LIST: Final = Wanted((list,), Phrase("gives.list"))


class Tool(Arguments, frozen=True):
    """A `stage` or a `subpipeline` that the model may call, by its own name or by `name`.

    `const` and `vars` fix arguments as on a stage node, and the model neither sees nor sets those.
    With `approval`, each call waits for the answer {"approved": true}.
    """

    stage: Name | None = None
    subpipeline: Name | None = None
    name: Name | None = None
    description: str | None = None
    approval: bool = False

    @property
    def called(self) -> str:
        return self.name or self.stage or self.subpipeline or ""


class ToolStage(StageNode, frozen=True, kw_only=True):
    """A stage whose arguments, those that are bound aside, a model will choose."""

    def leaves_open(self, arguments: Set[str] | None) -> bool:
        return arguments is None or not arguments <= set().union(*self.bindings())


class TurnStage(StageNode, frozen=True, kw_only=True):
    """A call of `ChatStage` whose messages grow as the agent goes."""

    def leaves_open(self, arguments: Set[str] | None) -> bool:
        return arguments is None or "messages" in arguments


class AgentNode(BaseNode, frozen=True, kw_only=True, tag="agent"):
    """Lets a model call `tools` until it answers, and maps `text`, `messages` and `data`.

    It needs `prompt` or `messages`; a key that ends in .$ holds CEL. `retry` is for each turn.
    When `max_turns` or `budget` is met, it writes its outputs as they stand and goes to `on_limit`.
    """

    type: ClassVar[str] = "agent"
    link_fields: ClassVar[tuple[str, ...]] = ("next", "on_limit")
    retry: ClassVar[list[Retrier]] = NO_ITEMS
    """Never as a whole, since that would repeat what its tools have done."""

    model: Name | None = None
    model_expression: str | None = field(default=None, name="model.$")
    system: str | None = None
    system_expression: str | None = field(default=None, name="system.$")
    messages: list[dict[str, str]] | None = None
    messages_expression: str | None = field(default=None, name="messages.$")
    prompt: str | None = None
    prompt_expression: str | None = field(default=None, name="prompt.$")
    tools: list[Name | Tool] = NO_ITEMS
    schema: dict[str, Any] | None = None
    max_turns: Annotated[int, Meta(ge=1, le=MAX_TURNS)] = 8
    max_tokens: Annotated[int, Meta(ge=1, le=10**9)] | None = None
    budget: dict[Name, Ceiling] = NO_KEYS
    turn_retry: list[Retrier] = field(default=NO_ITEMS, name="retry")
    outputs: dict[Name, str] = NO_KEYS
    on_limit: Link = None
    next: Link = None

    def ceilings(self) -> dict[str, int | Fraction]:
        return exact_ceilings(self.budget)

    def listed_tools(self) -> list[Tool]:
        return [Tool(stage=tool) if isinstance(tool, str) else tool for tool in self.tools]

    def chat_arguments(self) -> Arguments:
        """What it gives `ChatStage` at the start."""
        given = {
            "model": self.model,
            "model.$": self.model_expression,
            "system": self.system,
            "system.$": self.system_expression,
            "messages": self.messages,
            "messages.$": self.messages_expression,
            "prompt": self.prompt,
            "prompt.$": self.prompt_expression,
            "schema": self.schema,
            "max_tokens": self.max_tokens,
        }
        return Arguments({key: value for key, value in given.items() if value is not None})

    def declare(self, uses: Uses) -> None:
        given = self.chat_arguments().const
        for key, value in given.items():
            if (name := key.removesuffix(EXPRESSION)) == key:
                uses.passes_on(value, key)
                continue
            if name in given:
                uses.refuse(Phrase("name_clash.computed", name=name, key=key), key)
            uses.evaluates(value, key, wanted=_LIST if name == "messages" else _TEXT)
        if given.keys().isdisjoint(("prompt", "prompt.$", "messages.$")) and not self.messages:
            uses.refuse(Phrase("missing_prompt"), "prompt")
        self._declare_tools(uses)
        for meter in self.budget:
            uses.bounds(meter, "budget", meter)
        for index, retrier in enumerate(self.turn_retry):
            uses.catches(retrier.error_equals, "retry", index, "error_equals")
        declare_outputs(uses, self.outputs)

    def _declare_tools(self, uses: Uses) -> None:
        if len(self.tools) > MAX_TOOLS:
            uses.refuse(Phrase("invalid_tool.count", limit=MAX_TOOLS), "tools")
        names = set()
        for index, tool in enumerate(self.listed_tools()):
            text = None
            if (tool.stage is None) == (tool.subpipeline is None):
                text = Phrase("invalid_tool")
            elif not re.match(TOOL_NAME, tool.called):
                text = Phrase("invalid_tool.name")
            elif tool.called in names:
                text = Phrase("invalid_tool.twice", name=tool.called)
            if text is not None:
                uses.refuse(text, "tools", index)
            names.add(tool.called)
            tool.declare(uses, ("tools", index))


class AgentParts:
    """An agent's turn and tools as nodes, so that the rules for those nodes hold for them too.

    Each has the agent's id.
    """

    def __init__(self, agent: AgentNode) -> None:
        self.agent = agent
        given = agent.chat_arguments()
        self.turn = TurnStage(
            id=agent.id, stage=CHAT_STAGE, arguments=given, retry=agent.turn_retry
        )
        self.tools = [(tool, _node_of(tool, agent.id)) for tool in agent.listed_tools()]
        self._places = {id(node): index for index, (_, node) in enumerate(self.tools)}

    def nodes(self) -> list[StageNode | SubpipelineNode]:
        return [self.turn, *(node for _, node in self.tools)]

    def path_to(self, part: BaseNode, path: Path) -> Path:
        """Where the agent holds what `part` has at `path`."""
        is_argument = path[:1] == ("arguments",)
        if part is self.turn:
            return path[2:] if is_argument else path if "retry" in path else ()
        return ("tools", self._places[id(part)], *(path[1:] if is_argument else ()))


def _node_of(tool: Tool, id: str) -> StageNode | SubpipelineNode:
    if tool.subpipeline is not None:
        return SubpipelineNode(id=id, subpipeline_id=tool.subpipeline)
    return ToolStage(id=id, stage=tool.stage or CHAT_STAGE, arguments=tool)
