"""The public face of a pipeline document."""

from copy import deepcopy
from os import PathLike
from typing import Any, Final, Self

from stageflow.document import Node
from stageflow.exceptions import PipelineDefinitionError, PipelineValidationError, Problem
from stageflow.graph.catalog import Catalog
from stageflow.graph.cost.estimate import Estimate, estimate
from stageflow.graph.cost.known import Known
from stageflow.graph.files import read_json
from stageflow.graph.reader import Reader
from stageflow.graph.salvage import with_the_rest
from stageflow.graph.validation import find_problems
from stageflow.policy import Policy
from stageflow.stages.registry import generation

_OPEN: Final = Policy()
_REMEMBERED_POLICIES: Final = 64


class Pipeline:
    """A document of the right shape. It never changes, and serves any number of runs at once."""

    def __init__(self, document: Any, *, _is_stored: bool = False) -> None:
        # A run that was admitted opens, though it may be older than the ceiling on types.
        self._reader = Reader(document, bound_types=not _is_stored)
        self._runnable: set[object] = set()
        self._resumable: object = None
        self.root = self._reader.root
        self.compiled: Any = None
        """Where the runtime keeps its compiled form."""

    def __repr__(self) -> str:
        return f"<Pipeline of {len(self.root.nodes)} nodes, from {self.root.start!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.to_dict(),)

    @classmethod
    def from_dict(cls, document: Any) -> Self:
        """Raises `PipelineDefinitionError` with everything that is wrong in its shape."""
        return cls(document)

    @classmethod
    def from_file(cls, path: str | PathLike[str]) -> Self:
        """Read a JSON file. Bad JSON is a `PipelineDefinitionError` with its line and column."""
        return cls(read_json(path))

    @property
    def entry(self) -> str:
        """The id of the node where a run starts."""
        return self.root.start

    @property
    def nodes(self) -> tuple[Node, ...]:
        """Copies of the main graph's nodes, each with its `id`, its `type` and its fields."""
        return tuple(deepcopy(self.root.document.nodes))

    def to_dict(self) -> dict[str, Any]:
        """A fresh copy of the document as it was given."""
        return self._reader.write(self.root)

    def validate(self, policy: Policy | None = None) -> None:
        """Raise `PipelineValidationError` if the graph is not sound or the policy refuses it."""
        self._require(policy or _OPEN, plan=True)

    def collect_errors(self, policy: Policy | None = None) -> list[str]:
        """The messages that `validate` would raise."""
        problems = find_problems(self.root, policy or _OPEN, plan=True)
        return [problem.message for problem in problems]

    def estimate(self, policy: Policy | None = None) -> Estimate:
        """The least and the most that a finished run reserves of each meter. Never refuses."""
        return estimate(self.root, Known(Catalog(policy or _OPEN)))

    def require_runnable(self, policy: Policy | None = None) -> None:
        """`validate`, less what the policy refuses, which the run does when it gets there."""
        policy = policy or _OPEN
        if _outlook(policy) not in self._runnable:
            self._require(policy, plan=False)

    def is_runnable(self, policy: Policy) -> bool:
        """Whether it is already known to pass `require_runnable`."""
        return _outlook(policy) in self._runnable

    def require_resumable(self, policy: Policy | None = None) -> None:
        """For a run that is under way: only the structure is checked, at any size."""
        policy = policy or _OPEN
        outlook = _outlook(policy)
        if outlook not in self._runnable and outlook != self._resumable:
            if problems := find_problems(self.root, policy, plan=False, ahead={}):
                raise PipelineValidationError(problems)
            self._resumable = outlook

    def _require(self, policy: Policy, *, plan: bool) -> None:
        outlook = _outlook(policy)
        if problems := find_problems(self.root, policy, plan=plan):
            raise PipelineValidationError(problems)
        if len(self._runnable) >= _REMEMBERED_POLICIES:
            self._runnable.clear()
        self._runnable.add(outlook)


def _outlook(policy: Policy) -> object:
    """All that decides whether a given graph is fit to run."""
    return policy.stages, policy.node_types, policy.allow_cycles, generation()


def check(document: Any, policy: Policy | None = None) -> list[Problem]:
    """Every problem of a document or a `Pipeline`, errors first and then warnings. Never raises."""
    try:
        pipeline = document if isinstance(document, Pipeline) else Pipeline(document)
    except PipelineDefinitionError as error:
        return with_the_rest(error.problems, document, policy or _OPEN)
    return find_problems(pipeline.root, policy or _OPEN, plan=True, warnings=True)
