"""The one message for a feature whose optional dependencies are not installed."""

from importlib.util import find_spec

from stageflow.exceptions import StageFlowError


class MissingExtraError(StageFlowError, ImportError):
    """A feature needs an extra that is not installed."""


def require(extra: str, *modules: str) -> None:
    """Raise `MissingExtraError` unless these top-level `modules` are there. Imports none."""
    for module in modules:
        if find_spec(module) is None:
            # The hint installs by path: on a public index the name may be someone else's.
            raise MissingExtraError(
                f"this needs stageflow[{extra}] (no module {module!r}): "
                f"run pip install '.[{extra}]' in a checkout of StageFlow"
            )
