"""An expression that has been checked, and can be evaluated."""

from collections.abc import Collection, Mapping, Set
from functools import lru_cache
from typing import Any, Final, Self, cast

from stageflow.cel.cost import Allowance, Code, Evaluation
from stageflow.cel.errors import NO_STACK, CompileError, ErrorValue, Mistake
from stageflow.cel.results import export
from stageflow.exceptions import ExpressionError
from stageflow.values import FROZEN

_DEFAULT: Final = Allowance()


class Program:
    """An expression that is ready to run, any number of times and from any thread."""

    __slots__ = (
        "_code",
        "_cost",
        "_has_bad_operand",
        "_reads",
        "_tree",
        "depth",
        "names",
        "reads_time",
        "source",
        "tokens",
        "unknown_functions",
    )

    def __init__(self, source: str) -> None:
        # Here, so that a program with no expression never builds the table of functions.
        import stageflow.cel.checker

        checker = stageflow.cel.checker.Checker(source)
        self._tree: Any = checker.tree
        """Until it is compiled."""
        self._reads = checker.reads
        self._has_bad_operand = checker.has_bad_operand
        self.source: Final = source
        self.tokens: Final = checker.tokens
        self.depth: Final = checker.tree.depth
        self.names: Final = frozenset([path[0] for path, _ in checker.reads])
        """The variables that the expression expects among its bindings."""
        self.unknown_functions: Final = frozenset(checker.unknown_functions)
        """The functions that it calls and that do not exist. Each fails when it is reached."""
        self.reads_time: Final = checker.reads_time
        """Whether it calls `now()`, which gives the `datetime` bound to the key `NOW`."""

    def compiled(self) -> Self:
        """Build its closures now, which the first evaluation would otherwise."""
        if (tree := self._tree) is not None:
            import stageflow.cel.compiler

            compiler = stageflow.cel.compiler.Compiler(self.source)
            try:
                code = compiler.compile(tree)
            except RecursionError:
                raise CompileError(NO_STACK, self.source, 0) from None
            self._code = _with_locals(code, compiler.slots) if compiler.slots else code
            self._cost = compiler.cost
            self._tree = None  # last, for another thread
        return self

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
        from stageflow.cel.checker import Checker
        from stageflow.cel.mistakes import find_mistakes

        try:
            checker = Checker(self.source)  # again, since a sound program has no use for suspects
            return find_mistakes(checker.tree, checker.suspects, bound)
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
        if self._tree is not None:
            self.compiled()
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
    return check(source).compiled()


def check(source: str) -> Program:
    """`compile` at half the cost, for an expression that may never be evaluated."""
    if not isinstance(source, str):
        raise ExpressionError(f"an expression must be a string, not {type(source).__name__}")
    return _cached(source) if len(source) <= _CACHED_LENGTH else Program(source)


def function_names() -> Collection[str]:
    from stageflow.cel.checker import NAMES

    return NAMES
