"""The host around the engine: tenants, queues, quotas and a ledger. Needs the `server` extra."""

import os
from typing import TYPE_CHECKING

from stageflow.config import Config, load_config

if TYPE_CHECKING:
    from fastapi import FastAPI

__all__ = ["create_app"]


def create_app(
    config: Config | str | os.PathLike[str] | None = None, *, worker: bool = True
) -> "FastAPI":
    """The server as an ASGI app, from a configuration or its path.

    It needs lifespan events, and a process can run one at a time. Without `worker` it takes
    requests and leaves the runs to other processes.
    """
    # Late, because `stageflow token` and `stageflow usage` need neither FastAPI nor DBOS.
    from stageflow.server.api.app import build_app
    from stageflow.server.host import Host

    return build_app(Host(config if isinstance(config, Config) else load_config(config)), worker)
