"""Where a run is: one visit of one node, and the path that names it.

A path such as `per_ticket[3]/guard/send#2@3` reads: item 3 of the map `per_ticket`, inside the
block `guard`, the node `send`, on the second turn of a cycle, third attempt. Visits are cheap to
make, and their paths are built only when read.
"""

from collections.abc import Set
from typing import Final, TypeAlias

from msgspec import Struct

from stageflow.metering.budget import Ledgers

Kind: TypeAlias = tuple[str, str | None]
"""A node's type and its stage: all that a policy judges it by."""

_ESCAPES: Final = {code: f"%{code:02X}" for code in (*b"%/[]#@", *range(32))}


def _escaped(name: str) -> str:
    """A name as it stands in a path."""
    return name if name.isidentifier() else name.translate(_ESCAPES)


class Site:
    """What can be visited: a node of the document, or a call that a node makes."""

    owner: str | None = None
    """For such a call, the id of the node that makes it."""

    def __init__(self, id: str, name: str, type: str, stage: str | None = None) -> None:
        self.id = id
        self.name = name
        """How errors name it."""
        self.type = type
        self.kind: Kind = (type, stage)


class Fence(Struct):
    """Where the road inside some blocks ends."""

    regions: tuple[Set[str], ...]
    """Those of the `try` blocks that protect the road, innermost first."""
    joins: frozenset[str | None]
    """The `next` of each enclosing block, which is that block's to run."""

    def holds(self, node_id: str) -> bool:
        if node_id in self.joins:
            return False
        for region in self.regions:  # noqa: SIM110 - a generator would triple the cost
            if node_id not in region:
                return False
        return True


OPEN: Final = Fence((), frozenset())


class Scope(Struct, gc=False):
    """The main road, or one body, branch, pass or subpipeline of a block."""

    block: "Visit | None"
    label: str | int | None
    """The item's index, the branch's id, or `except` for a handler."""
    fence: Fence
    level: int
    """Blocks and subpipelines open around it."""
    depth: int
    """Subpipelines open around it."""
    ledgers: Ledgers
    turns: dict[str, int] | None = None
    """How often its road has come to each node, in a graph with cycles."""
    known_path: str | None = None

    @property
    def path(self) -> str:
        if self.known_path is None:
            label = _escaped(self.label) if isinstance(self.label, str) else self.label
            block = "" if self.block is None else self.block.path
            self.known_path = block if label is None else f"{block}[{label}]"
        return self.known_path


class Visit(Struct, gc=False):
    scope: Scope
    node: Site
    turn: int = 1
    attempt: int = 1
    known_stem: str | None = None

    @property
    def node_id(self) -> str:
        return self.node.owner or self.node.id

    @property
    def path(self) -> str:
        stem = self.known_stem or self.stem
        return stem if self.attempt == 1 else f"{stem}@{self.attempt}"

    @property
    def stem(self) -> str:
        """The path less this node's attempt."""
        if self.known_stem is None:
            scope, name = self.scope, _escaped(self.node.id)
            if self.turn > 1:
                name = f"{name}#{self.turn}"
            self.known_stem = name if scope.block is None else f"{scope.path}/{name}"
        return self.known_stem

    @property
    def calls(self) -> list[str]:
        """The ids of the subpipeline nodes around the visit, outermost first."""
        calls: list[str] = []
        if not self.scope.depth:
            return calls
        block = self.scope.block
        while block is not None and len(calls) < self.scope.depth:
            if block.node.type == "subpipeline":
                calls.append(block.node_id)
            block = block.scope.block
        return calls[::-1]

    def inside(self, label: str | int | None, fence: Fence = OPEN) -> Scope:
        """A scope that this visit's block opens."""
        return Scope(self, label, fence, self.scope.level + 1, self.scope.depth, self.scope.ledgers)


class StoredVisit(Struct):
    """What is left of a visit in a journal, and all that events and errors need of one."""

    node_id: str | None
    path: str
    calls: list[str]

    @classmethod
    def of(cls, visit: "Visit | StoredVisit") -> "StoredVisit":
        return cls(visit.node_id, visit.path, visit.calls)


class SubpipelineRun(Struct, gc=False):
    """A subpipeline as a whole, as the origin of its own `session_*` events."""

    visit: Visit
    node_id: None = None

    @property
    def path(self) -> str:
        return self.visit.path

    @property
    def calls(self) -> list[str]:
        return [*self.visit.calls, self.visit.node_id]


RUN: Final = StoredVisit(None, "", [])
"""The origin of the events of the run as a whole."""


def digest(*parts: object) -> str:
    """A short name that is the same wherever and whenever it is derived from the same parts."""
    from hashlib import sha256

    return sha256(ascii(parts).encode()).hexdigest()[:32]
