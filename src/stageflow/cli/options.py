"""The options that several commands share, and the host that they describe."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from stageflow.cli.terminal import err, say
from stageflow.config import Config, load_config
from stageflow.config.errors import near_miss
from stageflow.policy import Limits, Policy
from stageflow.stages.registry import get_stages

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
TenantOption = Annotated[
    str | None, typer.Option("--tenant", metavar="ID", help="Whose run it is, for stages to read.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON and nothing else.")]
TracebackOption = Annotated[
    bool, typer.Option("--traceback", help="If the run fails, print the traceback too.")
]


class LoadedConfig(NamedTuple):
    """A configuration with its stages imported and one plan chosen."""

    config: Config
    plan: str | None
    policy: Policy
    options: list[str]
    """The command-line words that would choose this host again, less the plan."""

    @property
    def plan_label(self) -> str:
        return "no plan" if self.plan is None else f"plan {self.plan}"


def load_host(
    config_file: Path | None, plan: str | None, stages: list[str] | None, *, default: bool = True
) -> LoadedConfig:
    """With `default`, no `plan` means the configuration's default plan."""
    config = load_config(config_file)
    plan = config.default_plan if plan is None and default else plan
    no_plan = Policy(limits=Limits(prices=config.prices))
    policy = no_plan if plan is None else config.plan(plan).policy
    options = ["--config", str(config_file)] if config_file else []
    with redirect_stdout(sys.stderr):  # what a module prints is no part of a command's output
        config.load_stages(stages or ())
    for source in stages or ():
        options += ["--stages", source]
    _warn_of_unknown_stages(plan, policy)
    return LoadedConfig(config, plan, policy, options)


def _warn_of_unknown_stages(plan: str | None, policy: Policy) -> None:
    """The name allows nothing, so it is safe; but graphs are refused for no visible reason."""
    registered = get_stages().keys()
    for name in sorted((policy.stages or set()) - registered):
        meant = near_miss(name, registered - (policy.stages or set()), 0.6)
        hint = f" (did you mean {meant!r}?)" if meant else ""
        text = f"plan {plan} allows {name!r}, and no stage has that name{hint}"
        say(("warning: ", "bold yellow"), text, to=err())
