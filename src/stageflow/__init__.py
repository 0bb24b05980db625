"""StageFlow runs pipelines that someone else wrote, under a plan, and hands back an exact bill."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import stageflow.builtins  # noqa: F401 - registers the built-in stages
from stageflow import cel
from stageflow.capabilities import capabilities
from stageflow.exceptions import (
    ArtifactNotFoundError,
    BlockBudgetExceeded,
    BranchError,
    BudgetExceeded,
    CheckpointConflict,
    CheckpointError,
    ExpressionError,
    NestingError,
    PayloadValidationError,
    PipelineDefinitionError,
    PipelineValidationError,
    PolicyViolationError,
    Problem,
    RegistryError,
    StageContractError,
    StageFlowError,
    StageInterruptedError,
    StageOutputError,
    TurnLimitExceeded,
    TypeCheckError,
    TypeDeclarationError,
)
from stageflow.stages.base import BaseStage, StageContext
from stageflow.stages.registry import get_stage, get_stages, get_stages_by_category, register_stage
from stageflow.stages.spec import EventSpec, InputSpec
from stageflow.tenant import Tenant
from stageflow.version import __version__

if TYPE_CHECKING:
    from stageflow.graph import Pipeline, check, pipeline_schema
    from stageflow.policy import Limits, Policy
    from stageflow.runtime.core.context import Context
    from stageflow.runtime.core.events import Event
    from stageflow.runtime.observe.debugger import StepDebugger
    from stageflow.runtime.replay.store import MemoryStore, Store
    from stageflow.runtime.result import SessionResult
    from stageflow.runtime.session import Session
    from stageflow.stages.functions import Described, stage
    from stageflow.storage import SQLiteStore as SQLiteStore
    from stageflow.storage import SQLStore as SQLStore

# The SQL stores are left out, so that `import *` works without the `sql` extra.
__all__ = [
    "ArtifactNotFoundError",
    "BaseStage",
    "BlockBudgetExceeded",
    "BranchError",
    "BudgetExceeded",
    "CheckpointConflict",
    "CheckpointError",
    "Context",
    "Described",
    "Event",
    "EventSpec",
    "ExpressionError",
    "InputSpec",
    "Limits",
    "MemoryStore",
    "NestingError",
    "PayloadValidationError",
    "Pipeline",
    "PipelineDefinitionError",
    "PipelineValidationError",
    "Policy",
    "PolicyViolationError",
    "Problem",
    "RegistryError",
    "Session",
    "SessionResult",
    "StageContext",
    "StageContractError",
    "StageFlowError",
    "StageInterruptedError",
    "StageOutputError",
    "StepDebugger",
    "Store",
    "Tenant",
    "TurnLimitExceeded",
    "TypeCheckError",
    "TypeDeclarationError",
    "__version__",
    "capabilities",
    "cel",
    "check",
    "get_stage",
    "get_stages",
    "get_stages_by_category",
    "pipeline_schema",
    "register_stage",
    "stage",
]

# Loaded on first use: declaring a stage needs no graph, and checking a graph needs no asyncio.
_LATE = {
    "Context": "runtime.core.context",
    "Described": "stages.functions",
    "Event": "runtime.core.events",
    "Limits": "policy",
    "MemoryStore": "runtime.replay.store",
    "Pipeline": "graph",
    "Policy": "policy",
    "SQLStore": "storage",
    "SQLiteStore": "storage",
    "Session": "runtime.session",
    "SessionResult": "runtime.result",
    "StepDebugger": "runtime.observe.debugger",
    "Store": "runtime.replay.store",
    "check": "graph",
    "pipeline_schema": "graph",
    "stage": "stages.functions",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LATE:
            raise AttributeError(f"module 'stageflow' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"stageflow.{_LATE[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
