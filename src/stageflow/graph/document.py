"""The pipeline format: one struct for each JSON object.

The reader, its error messages and the JSON Schema all derive from these declarations.
"""

from math import inf
from sys import float_info
from typing import Annotated, Any, ClassVar, Final, Literal, TypeGuard, get_args

from msgspec import Meta, Struct, field

from stageflow.graph.ceilings import MAX_NAME, MAX_WAIT_SECONDS
from stageflow.values import freeze

EXPRESSION: Final = ".$"
"""Ends a key whose value is CEL."""

NO_KEYS: Final[Any] = freeze({})
NO_ITEMS: Final[Any] = freeze([])

Path = tuple[str | int, ...]
"""The keys and indexes that lead from a node to one of its values."""

Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME)]
Link = Name | None
Seconds = Annotated[float, Meta(ge=0, le=float_info.max)]
Errors = Annotated[list[Name], Meta(min_length=1)]
Duration = Annotated[str, Meta(pattern=r"^[0-9]+(\.[0-9]+)?[smhd]$(?!\n)", max_length=30)]

_UNIT_SECONDS: Final = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


class Part(Struct, frozen=True, forbid_unknown_fields=True, gc=False):
    pass


class Retrier(Part, frozen=True):
    """When and how often to try a node again. Attempts include the first."""

    error_equals: Errors
    max_attempts: Annotated[int, Meta(ge=1, le=2**53)] = 3
    interval_seconds: Seconds = 1.0
    backoff_rate: Annotated[float, Meta(ge=1, le=float_info.max)] = 2.0
    max_delay_seconds: Seconds | None = None

    def pause(self, failures: int) -> float:
        """Seconds to wait after that many failures; infinity if no float can hold it."""
        try:
            seconds = self.interval_seconds * self.backoff_rate ** (failures - 1)
        except OverflowError:
            seconds = inf if self.interval_seconds else 0.0
        return seconds if self.max_delay_seconds is None else min(seconds, self.max_delay_seconds)


class Arguments(Part, frozen=True):
    """`const` maps an argument to a literal, and `vars` to a variable, which wins.

    In either, the key `name.$` holds a CEL expression over `vars`.
    """

    const: dict[Name, Any] = NO_KEYS
    vars: dict[Name, str] | list[Name] = NO_KEYS


class Case(Part, frozen=True):
    """Goes to `next` if the CEL expression `when` is true."""

    when: str
    next: Link


class Branch(Part, frozen=True):
    """A branch named `id` that starts at the node `entry`."""

    id: Name
    entry: Name


class Handler(Part, frozen=True):
    """Sends the errors in `error_equals` ("*" or class names) to the node `next`."""

    error_equals: Errors
    next: Link
    result_var: Name | None = None


class BaseNode(Part, frozen=True, kw_only=True, tag_field="type"):
    type: ClassVar[str]
    link_fields: ClassVar[tuple[str, ...]] = ("next",)

    id: Name
    metadata: dict[str, Any] = NO_KEYS
    expose: dict[Name, Name] = NO_KEYS

    def links(self) -> list[tuple[Path, str | None]]:
        """Every place that names a node to go to, set or not."""
        return [((name.rstrip("_"),), getattr(self, name)) for name in self.link_fields]


class EntryNode(BaseNode, frozen=True, kw_only=True, tag="entry"):
    """The start. `variables` sets defaults: `name` to a literal, `name.$` to a CEL expression."""

    type: ClassVar[str] = "entry"
    retry: ClassVar[list[Retrier]] = NO_ITEMS

    variables: dict[Name, Any] = NO_KEYS
    next: Link = None


class StageNode(BaseNode, frozen=True, kw_only=True, tag="stage"):
    """Runs a stage, writes its `outputs` and removes the variables in `consume`.

    An output is `"field": "variable"`, or `"variable.$": "CEL over output and vars"`.
    """

    type: ClassVar[str] = "stage"

    stage: Name
    arguments: Arguments = Arguments()
    outputs: dict[Name, str] = NO_KEYS
    consume: list[Name] = NO_ITEMS
    retry: list[Retrier] = NO_ITEMS
    next: Link = None

    def bindings(self) -> tuple[dict[str, Any], dict[str, str], dict[str, str]]:
        """The arguments that take a constant, a variable and an expression. None is in two."""
        constants: dict[str, Any] = {}
        variables: dict[str, str] = {}
        expressions: dict[str, str] = {}
        given = self.arguments
        for source, plain in ((given.const, constants), (_pairs(given.vars), variables)):
            for key, value in source.items():
                name = key.removesuffix(EXPRESSION)
                constants.pop(name, None)
                variables.pop(name, None)
                expressions.pop(name, None)
                (plain if name == key else expressions)[name] = value
        return constants, variables, expressions


class ConditionNode(BaseNode, frozen=True, kw_only=True, tag="condition"):
    """Goes to `then` or `else` by a CEL expression over `vars`, which must give a bool."""

    type: ClassVar[str] = "condition"
    link_fields: ClassVar[tuple[str, ...]] = ("then", "else_")
    retry: ClassVar[list[Retrier]] = NO_ITEMS

    condition: str
    then: Link
    else_: Link = field(default=None, name="else")


class SwitchNode(BaseNode, frozen=True, kw_only=True, tag="switch"):
    """Follows the first of `cases` that is true, or else `default`."""

    type: ClassVar[str] = "switch"
    retry: ClassVar[list[Retrier]] = NO_ITEMS

    cases: Annotated[list[Case], Meta(min_length=1)]
    default: Link = None

    def links(self) -> list[tuple[Path, str | None]]:
        cases = [(("cases", i, "next"), case.next) for i, case in enumerate(self.cases)]
        return [*cases, (("default",), self.default)]


class TerminalNode(BaseNode, frozen=True, kw_only=True, tag="terminal"):
    """Ends the run, or its subpipeline, with a literal `result` and the variables `artifacts`."""

    type: ClassVar[str] = "terminal"
    link_fields: ClassVar[tuple[str, ...]] = ()
    retry: ClassVar[list[Retrier]] = NO_ITEMS

    result: dict[str, Any] | None = None
    artifacts: list[Name] = NO_ITEMS


class ParallelNode(BaseNode, frozen=True, kw_only=True, tag="parallel"):
    """Runs each branch on its own frame until it ends or reaches `next`, then merges the writes."""

    type: ClassVar[str] = "parallel"

    branches: Annotated[list[Name | Branch], Meta(min_length=1)]
    cancel_on_error: bool = True
    retry: list[Retrier] = NO_ITEMS
    next: Link = None

    def roads(self) -> list[tuple[str, str]]:
        """Each branch's id, and the node where it starts."""
        return [(b, b) if isinstance(b, str) else (b.id, b.entry) for b in self.branches]

    def links(self) -> list[tuple[Path, str | None]]:
        branches: list[tuple[Path, str | None]] = [
            (("branches", i), b) if isinstance(b, str) else (("branches", i, "entry"), b.entry)
            for i, b in enumerate(self.branches)
        ]
        return [*branches, (("next",), self.next)]


class MapNode(BaseNode, frozen=True, kw_only=True, tag="map"):
    """Runs the road from `body` for each member of the CEL list `items`.

    That road must end by itself, with no link to `next`. Only what `collect` names leaves a pass.
    """

    type: ClassVar[str] = "map"
    link_fields: ClassVar[tuple[str, ...]] = ("body", "next")

    items: str
    body: Name
    item_var: Name = "item"
    index_var: Name | None = None
    collect: dict[Name, Name] | list[Name] = NO_KEYS
    mode: Literal["sequential", "parallel"] = "sequential"
    cancel_on_error: bool = True
    retry: list[Retrier] = NO_ITEMS
    next: Link = None

    def collected(self) -> dict[str, str]:
        """Each name that a pass writes, and the list that gathers it."""
        return _pairs(self.collect)


class TryNode(BaseNode, frozen=True, kw_only=True, tag="try"):
    """Runs the road from `body`, sends an error to the first match in `except`, then `next`."""

    type: ClassVar[str] = "try"

    body: Name
    except_: Annotated[list[Handler], Meta(min_length=1)] = field(name="except")
    retry: list[Retrier] = NO_ITEMS
    next: Link = None

    def links(self) -> list[tuple[Path, str | None]]:
        handlers = [(("except", i, "next"), h.next) for i, h in enumerate(self.except_)]
        return [(("body",), self.body), *handlers, (("next",), self.next)]


class SubpipelineNode(BaseNode, frozen=True, kw_only=True, tag="subpipeline"):
    """Calls a subpipeline. `inputs` is `{child: parent}`, `artifact_outputs` `{parent: child}`."""

    type: ClassVar[str] = "subpipeline"

    subpipeline_id: Name
    inputs: dict[Name, Name] = NO_KEYS
    artifact_outputs: dict[Name, Name] = NO_KEYS
    result_output: Name | None = None
    retry: list[Retrier] = NO_ITEMS
    next: Link = None


class WaitNode(BaseNode, frozen=True, kw_only=True, tag="wait"):
    """Waits for an answer of the type `input`, and maps its payload as a stage's `outputs` are.

    `timeout` is seconds, or text such as "15m" or "7d", and comes with `on_timeout`.
    """

    type: ClassVar[str] = "wait"
    link_fields: ClassVar[tuple[str, ...]] = ("next", "on_timeout")
    retry: ClassVar[list[Retrier]] = NO_ITEMS

    input: Name
    outputs: dict[Name, str] = NO_KEYS
    timeout: (
        Annotated[int, Meta(gt=0, le=MAX_WAIT_SECONDS)]
        | Annotated[float, Meta(gt=0, le=MAX_WAIT_SECONDS)]
        | Duration
        | None
    ) = None
    on_timeout: Link = None
    next: Link = None

    def seconds(self) -> float | None:
        if isinstance(self.timeout, str):
            return float(self.timeout[:-1]) * _UNIT_SECONDS[self.timeout[-1]]
        return None if self.timeout is None else float(self.timeout)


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
)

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


def is_name(value: object) -> TypeGuard[str]:
    """Whether `value` would pass as a `Name`."""
    return isinstance(value, str) and 0 < len(value) <= MAX_NAME


def live_retriers(node: Node) -> list[Retrier]:
    """A node's retriers, less those behind one that matches every error."""
    for index, retrier in enumerate(node.retry):
        if "*" in retrier.error_equals:
            return node.retry[: index + 1]
    return node.retry


def most_attempts(node: Node) -> int:
    """Each retrier counts its own failures, and they share the first attempt."""
    return 1 + sum(retrier.max_attempts - 1 for retrier in live_retriers(node))


def _pairs(names: dict[str, str] | list[str]) -> dict[str, str]:
    return names if isinstance(names, dict) else {name: name for name in names}
