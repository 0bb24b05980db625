"""A compiled expression."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Final

from stageflow.cel.cost import Allowance, Code, Evaluation
from stageflow.cel.errors import CompileError, Failure
from stageflow.cel.results import export
from stageflow.exceptions import ExpressionError
from stageflow.values import FROZEN

_NO_STACK: Final = "the expression nests too deeply for what is left of Python's stack"
_DEFAULT: Final = Allowance()


class Program:
    """An expression that is ready to run, any number of times and from any thread."""

    __slots__ = ("_code", "_cost", "_reads", "names", "reads_time", "source", "unknown_functions")

    def __init__(self, source: str) -> None:
        # Here, so that a program with no expression never builds the table of functions.
        from stageflow.cel.compiler import Compiler
        from stageflow.cel.parser import parse

        compiler = Compiler(source)
        try:
            code = compiler.compile(parse(source))
        except RecursionError:
            raise CompileError(_NO_STACK, source, 0) from None
        self._code = _with_locals(code, compiler.slots) if compiler.slots else code
        self._cost = compiler.cost
        self._reads = compiler.reads
        self.source: Final = source
        self.names: Final = frozenset(compiler.reads)
        """The variables that the expression expects among its bindings."""
        self.unknown_functions: Final = frozenset(compiler.unknown_functions)
        """The functions that it calls and that do not exist. Each fails when it is reached."""
        self.reads_time: Final = compiler.reads_time
        """Whether it calls `now()`, which gives the `datetime` bound to the key `NOW`."""

    def __repr__(self) -> str:
        return f"cel.compile({self.source!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return compile, (self.source,)

    def fields(self, name: str) -> frozenset[str] | None:
        """The keys read from a binding, or `None` if it is used whole or by a computed key."""
        keys = self._reads.get(name, ())
        return None if None in keys else frozenset(key for key in keys if key is not None)

    def evaluate(self, bindings: Mapping[str, Any], allowance: Allowance | None = None) -> Any:
        """The value of the expression. A list or a map comes back read-only.

        Raises `ExpressionError` if it fails, and `BudgetExceeded` if it costs too much.
        """
        if allowance is None:
            allowance = _DEFAULT
        run = Evaluation()
        run.bindings = bindings
        run.allowance = allowance
        run.checkpoint = checkpoint = allowance.checkpoint
        run.spent = cost = self._cost
        try:
            if cost > checkpoint:
                run.spent = 0
                run.charge(cost)
            code = self._code
            value = code(run)
            return value if type(value) in FROZEN else export(run, value)
        except Failure as failure:
            raise ExpressionError(failure.describe()) from None
        except RecursionError:
            raise ExpressionError(_NO_STACK) from None
        finally:
            spent = run.spent
            allowance.total += spent
            if spent > allowance.peak:
                allowance.peak = spent


def _with_locals(code: Code, slots: int) -> Code:
    def start(run: Evaluation) -> Any:
        run.locals = [None] * slots
        return code(run)

    return start


# Bounded in both count and length, so that the cache stays within some tens of megabytes.
_CACHED_LENGTH: Final = 300
_cached: Final = lru_cache(maxsize=1024)(Program)


def compile(source: str) -> Program:
    """Parse and compile an expression, or raise `CompileError`, an `ExpressionError`."""
    if not isinstance(source, str):
        raise ExpressionError(f"an expression must be a string, not {type(source).__name__}")
    return _cached(source) if len(source) <= _CACHED_LENGTH else Program(source)
