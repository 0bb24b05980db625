"""A block's own budget, inside the plan's."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext

from stageflow.metering.budget import Ledger
from stageflow.metering.meters import Exact
from stageflow.runtime.core.run import Run
from stageflow.runtime.core.signals import Failure, Halt
from stageflow.runtime.core.visits import Scope


def within_budget(
    run: Run, scope: Scope, limits: Mapping[str, Exact]
) -> AbstractContextManager[None]:
    """Hold the stages in `scope` to `limits`. Once outside, the error for that can be caught."""
    return _bounded(run, scope, limits) if limits else nullcontext()


@contextmanager
def _bounded(run: Run, scope: Scope, limits: Mapping[str, Exact]) -> Iterator[None]:
    visit = scope.block
    assert visit is not None
    ledger = Ledger(limits, visit.path)
    ledger.record(run.journal.kept(visit, "spent") or {})
    scope.ledgers += (ledger,)
    try:
        yield
    except Failure as failure:
        if failure.ends_block == ledger.block:
            failure.ends_block = None
        raise
    except Halt:
        run.journal.keep(visit, "spent", ledger.spent_by_stages())
        raise
