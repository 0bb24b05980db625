"""`stageflow stages` and `stageflow schema`: what a plan may use."""

from collections.abc import Mapping
from itertools import groupby
from typing import Annotated, Any

import typer

from stageflow import capabilities, get_stages, pipeline_schema
from stageflow.cli.options import ConfigOption, JsonOption, PlanOption, StagesOption, load_host
from stageflow.cli.terminal import count, print_json, say


def stages(
    config: ConfigOption = None,
    plan: PlanOption = None,
    stages: StagesOption = None,
    locale: Annotated[str, typer.Option(metavar="CODE", help="The language of the prose.")] = "en",
    json: JsonOption = False,
) -> None:
    """List the stages and node types that a plan may use."""
    host = load_host(config, plan, stages)
    specs = {
        name: stage.get_specs(locale)
        for name, stage in get_stages().items()
        if host.policy.allows_stage(name)
    }
    if json:
        return print_json({"stages": specs})
    say((count(len(specs), "stage"), "bold"), (f"  {host.plan_label}", "dim"))
    for category, members in groupby(sorted(specs.values(), key=_rank), _category):
        say()
        say((category, "dim"))
        for spec in members:
            _print_stage(spec)
    say()
    return say(("Node types  ", "bold"), ", ".join(capabilities(host.policy)["node_types"]))


def schema(
    config: ConfigOption = None, plan: PlanOption = None, stages: StagesOption = None
) -> None:
    """Print the JSON Schema of the pipelines that a plan allows."""
    print_json(pipeline_schema(load_host(config, plan, stages).policy))


def _category(spec: Mapping[str, Any]) -> str:
    return spec["category"] or "other"


def _rank(spec: Mapping[str, Any]) -> tuple[bool, str]:
    """The host's own stages come first."""
    return _category(spec).startswith("builtin."), _category(spec)


def _print_stage(spec: Mapping[str, Any]) -> None:
    arguments = ", ".join(map(_argument, spec["arguments"]))
    outputs = ", ".join(field["name"] for field in spec["outputs"])
    reserves = f"  reserves {', '.join(spec['reserve'])}" if spec["reserve"] else ""
    name = (f"  {spec['stage_name']}", "bold cyan")
    say(name, f"({arguments})", f" → {outputs}" if outputs else "", (reserves, "yellow"))
    if spec["description"]:
        say(("    " + spec["description"].strip().split("\n")[0], "dim"))


def _argument(field: Mapping[str, Any]) -> str:
    optional = field["name"] != "*" and (field["optional"] or "default" in field)
    return f"{field['name']}{'?' if optional else ''}"
