"""Engine overhead beside four other engines: prints a table and redraws the chart in the docs."""

import argparse
import json

from benchmarks import environments
from benchmarks.timing import print_table
from benchmarks.workloads import WORKLOADS

ENGINES = {
    "StageFlow": (environments.HERE, "engines.with_stageflow"),
    "stageflow-framework 0.13.1": (environments.FRAMEWORK, "engines.with_stageflow", "--framework"),
    "pydantic-graph 2.85": (environments.PYDANTIC_GRAPH, "engines.with_pydantic_graph"),
    "Burr 0.43": (environments.BURR, "engines.with_burr"),
    "LangGraph 1.3": (environments.LANGGRAPH, "engines.with_langgraph"),
}


def measure(rounds: int) -> dict[str, dict[str, float]]:
    """Microseconds by workload and engine. Engines take turns, so that noise falls on all."""
    figures: dict[str, dict[str, float]] = {workload.title: {} for workload in WORKLOADS.values()}
    for _ in range(rounds):
        for engine, (environment, *command) in ENGINES.items():
            for name, time in json.loads(environment.run(*command)).items():
                row = figures[WORKLOADS[name].title]
                row[engine] = min(time, row.get(engine, time))
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--chart", default="docs/images/overhead.svg", help="from the root")
    options = parser.parse_args()
    figures = measure(options.rounds)
    rows = [[title, *row.values()] for title, row in figures.items()]
    print_table(["CPU microseconds", *ENGINES], rows)
    environments.MATPLOTLIB.run("chart", options.chart, stdin=json.dumps(figures))
