"""`stageflow serve` and `worker`. Each imports the server only when it runs."""

from __future__ import annotations

from typing import Annotated

import typer

from stageflow.cli import money, tenants
from stageflow.cli.options import ConfigOption
from stageflow.cli.serving import require_server
from stageflow.cli.terminal import say
from stageflow.config import load_config


def register(app: typer.Typer) -> None:
    for command in (serve, worker, money.usage):
        app.command(rich_help_panel="Server")(command)
    negative_amounts = {"ignore_unknown_options": True}
    app.command(rich_help_panel="Server", context_settings=negative_amounts)(money.credit)
    app.add_typer(tenants.tenant_commands, name="tenant", rich_help_panel="Server")
    app.add_typer(tenants.token_commands, name="token", rich_help_panel="Server")


def serve(
    config: ConfigOption = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8765,
    worker: Annotated[bool, typer.Option(help="Whether this server also runs graphs.")] = True,
    processes: Annotated[
        int | None,
        typer.Option(min=1, help="The most to use when busy. 2, given Linux and two cores."),
    ] = None,
) -> None:
    """Serve the HTTP API and the editor."""
    require_server()
    from stageflow.server import process

    process.serve(load_config(config), host, port, worker, processes, say)


def worker(config: ConfigOption = None) -> None:
    """Run graphs from the queue of a server that shares the database."""
    require_server()
    from stageflow.server import process

    process.work(load_config(config), say)
