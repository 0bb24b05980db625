"""The `parallel` node."""

from typing import Annotated, ClassVar

from msgspec import Meta

from stageflow.document.base import NO_ITEMS, BaseNode, Link, Name, Part, Path, Retrier


class Branch(Part, frozen=True):
    """A branch named `id` that starts at the node `entry`."""

    id: Name
    entry: Name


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
