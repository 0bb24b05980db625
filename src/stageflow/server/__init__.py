"""The host around the engine: tenants, queues, quotas and a ledger. Needs the `server` extra."""

import os
from typing import TYPE_CHECKING

from stageflow.config import Config, load_config
from stageflow.server.callers import Caller

if TYPE_CHECKING:
    from stageflow.server.api.app import App
    from stageflow.server.api.sign_in import Authenticate

__all__ = ["Caller", "create_app"]


def create_app(
    config: Config | str | os.PathLike[str] | None = None,
    *,
    worker: bool = True,
    authenticate: "Authenticate | None" = None,
) -> "App":
    """The server as an ASGI app, from a configuration or its path. A process can run one at a time.

    Without `worker` it takes requests and leaves the runs to other processes. `authenticate` is
    the host's own sign-in: an async function from a Starlette request to a `Caller`, or `None`.
    """
    # Late, because `stageflow token` and `stageflow usage` need neither Starlette nor DBOS.
    from stageflow.server.api.app import App
    from stageflow.server.host import Host

    settings = config if isinstance(config, Config) else load_config(config)
    return App(Host(settings), worker, authenticate)
