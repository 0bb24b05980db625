"""What the walker needs of a node."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Mapping

from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.visits import Site, Visit


class Node(Site, ABC):
    is_block = False
    """Whether other visits happen inside its own."""
    cyclic: bool
    """Whether a road can come to it twice."""
    siblings: Mapping[str, "Node"]
    """The nodes of its graph, by id."""

    @abstractmethod
    def run(self, road: Road, frame: Frame, visit: Visit) -> Awaitable["Node | None"]:
        """Do the node's work, and give the node to go to."""

    @abstractmethod
    def require_fit(self, name: str, value: object) -> None:
        """Raise `TypeCheckError` unless `value` has the type that its graph declares for `name`."""
