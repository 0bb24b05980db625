"""An expression that has been compiled, and can be evaluated."""

from collections.abc import Collection, Mapping, Set
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, Final, cast

from stageflow.cel.cost import Allowance, Code, Evaluation
from stageflow.cel.errors import NO_STACK, CompileError, ErrorValue, Mistake
from stageflow.cel.results import export
from stageflow.exceptions import ExpressionError
from stageflow.values import FROZEN

if TYPE_CHECKING:
    from stageflow.cel.compiler import Compiler

_DEFAULT: Final = Allowance()


class Program:
    """An expression that is ready to run, any number of times and from any thread."""

    __slots__ = (
        "_code",
        "_cost",
        "_has_bad_operand",
        "_reads",
        "depth",
        "names",
        "reads_time",
        "source",
        "tokens",
        "unknown_functions",
    )

    def __init__(self, source: str) -> None:
        compiler = _compiler()(source)
        code = compiler.code
        self._code = _with_locals(code, compiler.slots) if compiler.slots else code
        self._cost = compiler.cost
        self._reads = compiler.reads
        self._has_bad_operand = compiler.has_bad_operand
        self.source: Final = source
        self.tokens: Final = compiler.tokens
        self.depth: Final = compiler.tree.depth
        self.names: Final = frozenset([path[0] for path, _ in compiler.reads])
        """The variables that the expression expects among its bindings."""
        self.unknown_functions: Final = frozenset(compiler.unknown_functions)
        """The functions that it calls and that do not exist. Each fails when it is reached."""
        self.reads_time: Final = compiler.reads_time
        """Whether it calls `now()`, which gives the `datetime` bound to the key `NOW`."""

    @property
    def paths(self) -> list[tuple[str, ...]]:
        """Each `name.field.field` that it reads, as a tuple of those parts."""
        return list(dict.fromkeys(tuple(path) for path, _ in self._reads if len(path) > 1))

    def __repr__(self) -> str:
        return f"cel.compile({self.source!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return compile, (self.source,)

    def fields(self, name: str) -> frozenset[str] | None:
        """The keys read from a binding, or `None` if it is used whole or by a computed key."""
        keys = [path[1] if path[1:] else key for path, key in self._reads if path[0] == name]
        return None if None in keys else frozenset(cast(list[str], keys))

    def is_sound(self, bound: Set[str]) -> bool:
        """Whether it has no `mistakes`. Those take longer to find than it took to compile."""
        return self.names <= bound and not self.unknown_functions and not self._has_bad_operand

    def mistakes(self, bound: Set[str]) -> list[Mistake]:
        """What is wrong whatever the values, if those of `bound` are the only bindings."""
        if self.is_sound(bound):
            return []
        from stageflow.cel.mistakes import find_mistakes

        try:
            compiler = _compiler()(self.source)  # again: a sound program needs no tree
            return find_mistakes(compiler.tree, compiler.suspects, bound)
        except (CompileError, RecursionError):
            return []

    def evaluate(
        self, bindings: Mapping[str, Any], allowance: Allowance | None = None, held: bool = False
    ) -> Any:
        """The value of the expression. A list or a map comes back read-only.

        Raises `ExpressionError` if it fails, and `BudgetExceeded` if it costs too much.
        With `held`, the value is for a `Holder`, and may be a `GrownList`.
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
            return value if type(value) in FROZEN else export(run, value, held)
        except ErrorValue as failure:
            raise ExpressionError(failure.describe()) from None
        except RecursionError:
            raise ExpressionError(str(NO_STACK)) from None
        finally:
            spent = run.spent
            allowance.total += spent
            if spent > allowance.peak:
                allowance.peak = spent


@cache
def _compiler() -> "type[Compiler]":
    """Loaded late, so that a program with no expression never builds the table of functions."""
    from stageflow.cel.compiler import Compiler

    return Compiler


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


def function_names() -> Collection[str]:
    from stageflow.cel.compiler import NAMES

    return NAMES
