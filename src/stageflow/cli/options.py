"""The options that several commands share, and the host that they describe."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from stageflow.config import Config, load_config, load_stages
from stageflow.policy import Policy

ConfigOption = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="The configuration, if not ./stageflow.toml."),
]
PlanOption = Annotated[
    str | None,
    typer.Option("--plan", metavar="NAME", help="A plan of the configuration, if not its default."),
]
StagesOption = Annotated[
    list[str] | None,
    typer.Option("--stages", metavar="MODULE", help="A module or .py file of stages. Repeatable."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON and nothing else.")]
TracebackOption = Annotated[
    bool, typer.Option("--traceback", help="If the run fails, print the traceback too.")
]


class Host(NamedTuple):
    """A configuration with its stages imported and one plan chosen."""

    config: Config
    plan: str | None
    policy: Policy
    options: list[str]
    """The command-line words that would choose this host again, less the plan."""

    @property
    def plan_label(self) -> str:
        return "no plan" if self.plan is None else f"plan {self.plan}"


def load_host(config_file: Path | None, plan: str | None, stages: list[str] | None) -> Host:
    config = load_config(config_file)
    plan = config.default_plan if plan is None else plan
    policy = Policy() if plan is None else config.plan(plan).policy
    options = ["--config", str(config_file)] if config_file else []
    with redirect_stdout(sys.stderr):  # what a module prints is no part of a command's output
        config.load_stages()
        for source in stages or ():
            load_stages(source, Path.cwd())
            options += ["--stages", source]
    return Host(config, plan, policy, options)
