"""What an agent's turn with one tool costs beside other frameworks: python -m benchmarks.agents

Each figure is the least CPU time of a whole run, divided by its turns. Every turn but the last asks
for one tool. The others run without streaming or tracing, which is their quickest way.
"""

import json

from benchmarks.agents.workload import LENGTHS, WAYS
from benchmarks.environments import HERE, OPENAI_AGENTS, PYDANTIC_AI
from benchmarks.timing import print_table

ENGINES = {"stageflow": HERE, "pydantic_ai": PYDANTIC_AI, "openai_agents": OPENAI_AGENTS}

if __name__ == "__main__":
    found = [json.loads(home.run(f"agents.with_{name}")) for name, home in ENGINES.items()]
    rows = []
    for way, label in WAYS.items():
        for turns in LENGTHS:
            ours, *others = (figures[f"{way} {turns}"] for figures in found)
            rows.append([label, turns, ours, *others, f"{ours / min(others):.2f}"])
    heading = ["StageFlow, us", "Pydantic AI, us", "OpenAI Agents SDK, us", "Ours to the best"]
    print_table(["Mock model", "Turns", *heading], rows)
