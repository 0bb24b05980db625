"""What this engine offers, as an editor or a model needs to know it."""

from typing import TYPE_CHECKING, Any

from stageflow.stages.registry import get_stages
from stageflow.stages.spec import LOCALES
from stageflow.version import __version__

if TYPE_CHECKING:
    from stageflow.policy import Policy


def capabilities(policy: "Policy | None" = None) -> dict[str, Any]:
    """The version, the node types and the number of stages that `policy` leaves to a graph."""
    # Here, since these load msgspec and inspect.
    from stageflow.document import NODE_CLASSES
    from stageflow.policy import Policy

    policy = policy or Policy()
    return {
        "stageflow": __version__,
        "node_types": sorted(filter(policy.allows_node_type, NODE_CLASSES)),
        "stages": sum(map(policy.allows_stage, get_stages())),
        "locales": list(LOCALES),
        "cycles": policy.allow_cycles,
    }
