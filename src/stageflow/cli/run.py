"""`stageflow run`."""

import os
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from stageflow import Context, Pipeline, Session
from stageflow.cli.check import print_warnings, refusing_invalid
from stageflow.cli.execution import Execution
from stageflow.cli.inputs import read_variables
from stageflow.cli.options import (
    ConfigOption,
    JsonOption,
    PlanOption,
    StagesOption,
    TenantOption,
    TracebackOption,
    load_host,
)
from stageflow.cli.stores import open_store


def run(
    file: Annotated[Path, typer.Argument(metavar="PIPELINE", help="A pipeline's JSON file.")],
    config: ConfigOption = None,
    plan: PlanOption = None,
    stages: StagesOption = None,
    var: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="A variable: JSON, or else text. Repeatable."),
    ] = None,
    vars_file: Annotated[
        Path | None, typer.Option("--vars", metavar="FILE", help="A JSON object of variables.")
    ] = None,
    store: Annotated[
        str | None,
        typer.Option(metavar="FILE|URL", help="Keep the run here, to wait and to survive a crash."),
    ] = None,
    run_id: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="The run's id, if not a random one.")
    ] = None,
    tenant: TenantOption = None,
    json: JsonOption = False,
    traceback: TracebackOption = False,
) -> None:
    """Validate a pipeline, run it under a plan, and show the bill."""
    host = load_host(config, plan, stages)
    with refusing_invalid(str(file), host):
        pipeline = Pipeline.from_file(file)
        pipeline.validate(host.policy)
    variables = read_variables(vars_file, var or [], pipeline.to_dict().get("variables") or {})
    if not json:
        print_warnings(pipeline, host, variables)
    execution = Execution(host, store, tenant, json=json, traceback=traceback)
    with nullcontext() if store is None else open_store(store, create=True) as opened:
        run_id, context = run_id or os.urandom(6).hex(), Context(vars=variables)
        execution.finish(Session(run_id, pipeline, context, store=opened, **execution.options))
