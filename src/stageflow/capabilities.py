"""What this engine offers, as an editor or a model needs to know it."""

from typing import Any

from stageflow.policy import Policy
from stageflow.stages.registry import get_stages
from stageflow.stages.spec import LOCALES
from stageflow.version import __version__


def capabilities(policy: Policy | None = None) -> dict[str, Any]:
    """The version, the node types and the number of stages that `policy` leaves to a graph."""
    from stageflow.document import NODE_CLASSES  # here, since that module loads msgspec

    policy = policy or Policy()
    return {
        "stageflow": __version__,
        "node_types": sorted(filter(policy.allows_node_type, NODE_CLASSES)),
        "stages": sum(map(policy.allows_stage, get_stages())),
        "locales": list(LOCALES),
        "cycles": policy.allow_cycles,
    }
