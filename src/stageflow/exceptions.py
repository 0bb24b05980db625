"""The errors of graphs and runs. Those of `cel`, `llm` and `config` derive from them."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, Protocol


class Wording(Protocol):
    """Puts one problem into words."""

    def fields(self, locale: str) -> dict[str, Any]:
        """Its `message`, `text`, `hint` and `params`."""


class Problem(NamedTuple):
    """One thing wrong with a pipeline document."""

    severity: Literal["error", "warning"]
    code: str
    """A stable name for the kind of problem, such as `node_type_not_allowed`."""
    node: str | None
    pointer: str
    """The JSON pointer of the offending value."""
    message: str
    """The whole line, with its `[subpipeline] node: ` prefix."""
    hint: str | None = None
    position: tuple[int, int] | None = None
    """The line and column, from 1, in the expression or file that does not parse."""
    wording: Wording | None = None

    @property
    def params(self) -> dict[str, Any]:
        """What the message and the hint are made of, such as `{"stage": "Send"}`."""
        return dict(self.to_dict("en")["params"])

    def in_locale(self, locale: str) -> "Problem":
        """The same problem, with its message and its hint in that language if there is one."""
        worded = self.to_dict(locale)
        return self._replace(message=worded["message"], hint=worded["hint"])

    def to_dict(self, locale: str | None = None) -> dict[str, Any]:
        """With a `locale`, as the API gives it: in that language, with `text` and `params`."""
        fields = self._asdict()
        del fields["wording"]
        if locale is None:
            return fields
        plain = {"text": self.message, "params": {}}
        return fields | (self.wording.fields(locale) if self.wording else plain)


class StageFlowError(Exception):
    """The base of every error but `BudgetExceeded`."""


class _ProblemsError(StageFlowError, ValueError):
    heading = ""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        self.errors = [p.message for p in self.problems if p.severity == "error"]
        super().__init__(self.problems)

    def __str__(self) -> str:
        return f"{self.heading}: {'; '.join(self.errors)}"


class PipelineDefinitionError(_ProblemsError):
    """The document does not have the shape of a pipeline."""

    heading = "Pipeline schema validation failed"


class PipelineValidationError(_ProblemsError):
    """The graph is not sound, or the policy refuses it."""

    heading = "Pipeline validation failed"


class RegistryError(StageFlowError, ValueError):
    """A stage name is taken, or unknown."""


class PayloadValidationError(StageFlowError, ValueError):
    """An answer or an event does not fit its schema."""


class StageContractError(StageFlowError, ValueError):
    """A stage's spec, arguments, outputs or amounts break the rules."""

    field: str | None = None
    """The argument or output that does not fit the spec, if that is the cause."""


class TypeDeclarationError(StageFlowError, ValueError):
    """A type in a pipeline cannot be read."""


class NestingError(StageFlowError, ValueError):
    """A value, or a run's blocks and subpipelines, nest past the engine's ceiling."""


class PolicyViolationError(StageFlowError, PermissionError):
    """The run reached a node that its policy refuses. No graph can catch it."""


class ExpressionError(StageFlowError, RuntimeError):
    """A CEL expression does not parse, or failed."""


class BranchError(StageFlowError, RuntimeError):
    """A branch of a `parallel` node failed, or two wrote the same name."""


class StageInterruptedError(StageFlowError, RuntimeError):
    """A stage that is not `repeatable` was in flight when its run was cut off."""


class BlockBudgetExceeded(StageFlowError, RuntimeError):
    """A block's own `budget` was met. That block, or one around it, can catch this."""


class TurnLimitExceeded(StageFlowError, RuntimeError):
    """An agent with no `on_limit` used up its `max_turns`."""


class _UnquotedKeyError(StageFlowError, KeyError):
    __str__ = Exception.__str__


class StageOutputError(_UnquotedKeyError):
    """A stage, an answer or a pass lacks a value that its node asks for."""


class ArtifactNotFoundError(_UnquotedKeyError):
    """A subpipeline did not return an artifact that its caller asks for."""


class TypeCheckError(StageFlowError, TypeError):
    """A value does not have the type that it must."""


class CheckpointError(StageFlowError):
    """A run cannot be stored or restored."""


class CheckpointConflict(CheckpointError):
    """Someone else owns the run, or its id is taken."""


class BudgetExceeded(BaseException):
    """A limit was reached. Not an `Exception`, so that `except Exception` lets it pass."""

    def __init__(self, meter: str, limit: float, spent: float, scope: str | None = None) -> None:
        super().__init__(meter, limit, spent, scope)
        self.meter = meter
        self.limit = limit
        self.spent = spent
        """The total that was reached, or that the refused work would have reached."""
        self.scope = scope
        """Set when the limit is not the run's own: `"month"` for a tenant's quota."""

    def __str__(self) -> str:
        return f"{self.meter} would reach {self.spent}, and the limit is {self.limit}"

    def to_dict(self) -> dict[str, Any]:
        stop = {
            "status": "budget_exceeded",
            "meter": self.meter,
            "limit": self.limit,
            "spent": self.spent,
        }
        return {**stop, "scope": self.scope} if self.scope else stop
