"""The commands, put together."""

import gc
import io
import sys
from typing import Annotated

import typer

from stageflow.cli import catalog, check, init, mcp, run, server, stored
from stageflow.cli.commands import Commands
from stageflow.cli.errors import ExitCode
from stageflow.cli.terminal import err, lines_of, say
from stageflow.exceptions import StageFlowError
from stageflow.version import __version__

app = Commands(add_completion=False, pretty_exceptions_enable=False)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"stageflow {__version__}")
        raise typer.Exit


@app.callback()
def _stageflow(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Run pipelines that someone else wrote, under a plan, with an exact bill."""


for command in (init.init, run.run, check.check, catalog.stages, catalog.schema):
    app.command()(command)
app.command(rich_help_panel="Stored runs")(stored.runs)
app.command(rich_help_panel="Stored runs")(stored.resume)
server.register(app)
app.command(rich_help_panel="Server")(mcp.mcp)


def main() -> None:
    gc.freeze()  # the modules stay to the end, so no collection need look at them
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="stageflow")
    except StageFlowError as error:
        _refuse(str(error))
    except OSError as error:
        _refuse(f"{error.filename}: {error.strerror}" if error.filename else str(error))


def _refuse(message: str) -> None:
    first, *rest = lines_of(message)
    say(("error: ", "bold red"), first, to=err())
    for more in rest:
        say("       ", more, to=err())
    sys.exit(ExitCode.MISUSED)
