"""`stageflow check`: every problem of a pipeline, and what it may cost."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from stageflow import graph
from stageflow.cli.errors import ExitCode
from stageflow.cli.options import (
    ConfigOption,
    JsonOption,
    LoadedConfig,
    PlanOption,
    StagesOption,
    load_host,
)
from stageflow.cli.terminal import (
    count,
    err,
    lines_of,
    meter_amount,
    out,
    plain,
    print_json,
    say,
    show,
    table,
)
from stageflow.exceptions import PipelineDefinitionError, PipelineValidationError, Problem
from stageflow.graph.files import JsonError, read_json
from stageflow.graph.problems import Place, make_problem
from stageflow.phrases import Phrase

if TYPE_CHECKING:
    from rich.console import Console


class _Verdict(NamedTuple):
    file: str
    valid: bool
    problems: list[Problem]
    estimate: dict[str, Any] | None

    def to_dict(self, locale: str) -> dict[str, Any]:
        return {**self._asdict(), "problems": [each.to_dict(locale) for each in self.problems]}


def check(
    files: Annotated[list[Path], typer.Argument(metavar="PIPELINE...", help="JSON files.")],
    config: ConfigOption = None,
    plan: PlanOption = None,
    stages: StagesOption = None,
    locale: Annotated[str, typer.Option(metavar="CODE", help="The language of problems.")] = "en",
    json: JsonOption = False,
) -> None:
    """List every problem of each pipeline under a plan, and estimate its cost. Runs nothing."""
    host = load_host(config, plan, stages)
    verdicts = [_judge(file, host) for file in files]
    if json:
        print_json([verdict.to_dict(locale) for verdict in verdicts])
    else:
        for index, verdict in enumerate(verdicts):
            if index:
                say()
            problems = [problem.in_locale(locale) for problem in verdict.problems]
            _print_problems(verdict.file, problems, host, out())
            if verdict.estimate:
                _print_estimate(verdict.estimate, host)
    if not all(verdict.valid for verdict in verdicts):
        raise typer.Exit(ExitCode.MISUSED)


@contextmanager
def refusing_invalid(name: str, host: LoadedConfig) -> Iterator[None]:
    """Turn a pipeline's refusal into the list that `check` would print, and exit."""
    try:
        yield
    except (PipelineDefinitionError, PipelineValidationError) as error:
        _print_problems(name, error.problems, host, err())
        raise typer.Exit(ExitCode.MISUSED) from None


def print_warnings(pipeline: graph.Pipeline, host: LoadedConfig, given: Iterable[str]) -> None:
    """What `check` would warn of, less that nothing writes the variables that were `given`."""
    supplied = {("unwritten_variable", name) for name in given}
    problems = graph.check(pipeline, host.policy)
    doubts = [p for p in problems if (p.code, p.params.get("variable")) not in supplied]
    for problem in doubts:
        _print_problem(problem, err())
    if doubts:
        say(to=err())


def _judge(file: Path, host: LoadedConfig) -> _Verdict:
    try:
        document = read_json(file)
    except JsonError as error:
        return _Verdict(str(file), False, error.problems, None)
    except OSError as error:
        text = Phrase("unreadable", reason=error.strerror)
        return _Verdict(str(file), False, [make_problem(Place(), text, label=str(file))], None)
    with suppress(PipelineDefinitionError):
        document = graph.Pipeline.from_dict(document)  # once, so no expression is compiled twice
    problems = graph.check(document, host.policy)
    valid = all(problem.severity != "error" for problem in problems)
    estimate = document.estimate(host.policy).to_dict() if valid else None
    return _Verdict(str(file), valid, problems, estimate)


def _print_problems(
    name: str, problems: Sequence[Problem], host: LoadedConfig, to: Console
) -> None:
    errors = sum(problem.severity == "error" for problem in problems)
    tally = [count(errors, "error") if errors else "valid"]
    tally += [count(len(problems) - errors, "warning")] if len(problems) > errors else []
    mark = ("✗ ", "red") if errors else ("✓ ", "green")
    say(mark, (name, "bold"), (f"  {', '.join(tally)} · {host.plan_label}", "dim"), to=to)
    for problem in problems:
        _print_problem(problem, to)
    has_stages = host.config.stages or "--stages" in host.options
    if not has_stages and any(problem.code == "unknown_stage" for problem in problems):
        say("Name the file of your stages with --stages, or in stageflow.toml.", to=to)


def _print_problem(problem: Problem, to: Console) -> None:
    severity = (f"  {problem.severity:9}", "red" if problem.severity == "error" else "yellow")
    first, *rest = lines_of(problem.message)
    say(severity, first, to=to)
    for more in rest:
        say(" " * 11, more, to=to)
    hint = problem.hint if problem.hint and problem.hint not in problem.message else None
    if notes := " · ".join(filter(None, [hint, problem.pointer and f"at {problem.pointer}"])):
        say(" " * 11, (notes, "dim"), to=to)


def _print_estimate(estimate: Mapping[str, Any], host: LoadedConfig) -> None:
    limits = host.policy.limits.counters
    numbers = ("At least", "At most", "Limit")
    grid = table("Estimate", *numbers, "", right=numbers)
    for meter, bounds in estimate["meters"].items():
        most, limit = bounds["at_most"], limits.get(meter)
        if most == 0:
            continue
        may_stop = limit is not None and (most is None or most > limit)
        why = ": ".join(filter(None, [bounds["node"], bounds["reason"]]))
        grid.add_row(
            plain(meter),
            plain(meter_amount(meter, bounds["at_least"])),
            plain("?" if most is None else meter_amount(meter, most), "yellow" if may_stop else ""),
            plain("–" if limit is None else meter_amount(meter, limit), "dim"),
            plain(why, "dim"),
        )
    say()
    show(grid)
