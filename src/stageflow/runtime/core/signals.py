"""The three ways in which a road can be left before its end."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any, Final

from stageflow.metering.meters import is_number
from stageflow.runtime.core.visits import StoredVisit, Visit

_LONGEST_PAUSE: Final = 3_600


class Halt(BaseException):
    """The road was told to stop: its run has ended, or its block has no more use for it."""


class Terminated(BaseException):
    """A terminal was reached. Its run or its subpipeline ends."""

    args: tuple[Mapping[str, Any] | None, Mapping[str, Any]]
    """The result and the artifacts."""


class Failure(Exception):
    """An error on its way out through the blocks, with what `try` and `retry` need to know."""

    def __init__(
        self,
        error: BaseException,
        origin: Visit | StoredVisit,
        message: str,
        names: Collection[str] | None = None,
    ) -> None:
        self.error = error
        self.origin = origin
        self.message = message
        """The error's text with secrets masked."""
        kind: type = type(error)
        self.names = error_names(kind) if names is None else names
        self.retry_after = _retry_after(error)
        self.ends_block: str | None = None
        """The path of a block that it must leave before anything can catch it."""
        self.sources: list[Any] = []
        """What the journal has noted of the visits that it came through, to try them again."""
        self.node_id = origin.node_id
        """The node of the road being left that failed, or that contained the failure."""

    @property
    def class_name(self) -> str:
        return type(self.error).__name__

    def matches(self, error_equals: Collection[str]) -> bool:
        return self.ends_block is None and any(
            name == "*" or name in self.names for name in error_equals
        )

    def shed(self) -> None:
        """Let go of the tracebacks, and with them of every value that the failed work held."""
        self.__traceback__ = self.__context__ = None
        seen = set()
        error: BaseException | None = self.error
        while error is not None and id(error) not in seen:
            seen.add(id(error))
            for link in ("__traceback__", "__context__"):
                object.__setattr__(error, link, None)  # the error may be a frozen dataclass
            error = error.__cause__

    def summary(self) -> dict[str, str]:
        """The part of an event's payload that describes the error."""
        return {"error": self.message, "type": self.class_name}


def _retry_after(error: BaseException) -> float:
    """The least pause that the error asks for before another attempt."""
    seconds: Any = getattr(error, "retry_after", None)
    return min(seconds, _LONGEST_PAUSE) if is_number(seconds) and seconds > 0 else 0


@lru_cache(maxsize=256)
def error_names(error_type: type) -> frozenset[str]:
    """Each name by which a graph can ask for an error of this class."""
    names = set()
    for cls in error_type.__mro__[:-1]:
        package = cls.__module__.partition(".")[0]  # where libraries export their errors
        names |= {cls.__name__, f"{cls.__module__}.{cls.__name__}", f"{package}.{cls.__name__}"}
    return frozenset(names)
