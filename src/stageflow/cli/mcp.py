"""`stageflow mcp`: the tools for an agent, on standard input and output."""

from dataclasses import replace
from typing import Annotated

import typer

from stageflow.cli.errors import Misuse
from stageflow.cli.options import ConfigOption, PlanOption, StagesOption, load_host
from stageflow.cli.serving import require_server
from stageflow.extras import require


def mcp(
    config: ConfigOption = None,
    plan: PlanOption = None,
    stages: StagesOption = None,
    database: Annotated[
        str, typer.Option(metavar="FILE", help="For its runs and saved pipelines, in the project.")
    ] = "stageflow-mcp.db",
) -> None:
    """Give an agent tools to write, check and run this project's pipelines, over MCP on stdio."""
    require_server()
    require("server", "mcp")
    from stageflow.server import process

    project = load_host(config, plan, stages)
    # Nobody sells credit here.
    plans = {name: replace(each, prepaid=False) for name, each in project.config.plans.items()}
    if plans and project.plan is None:
        raise Misuse(f"there is no default_plan: give --plan (one of {', '.join(plans)})")
    # Not the server's database, or this process would take its tenants' runs as a worker does.
    settings = replace(
        project.config, plans=plans, open_plan=project.plan, database=database, notify=None
    )
    process.serve_mcp(settings if plans else replace(settings, path=None))
