"""The product through each interface, on a small input and on ones 10 and 100 times larger.

    python -m benchmarks.interfaces [--cpu] [--only WORDS] [GROUP...]

Each figure is the best of a few, in elapsed milliseconds. On a busy Linux machine, `--cpu` gives
the CPU time of StageFlow's own process instead. Stores and routes are measured on SQLite, and on
Postgres too if STAGEFLOW_TEST_POSTGRES names a server.
"""

from argparse import ArgumentParser

from benchmarks.interfaces import commands, features, hosting, library, routes
from benchmarks.interfaces.table import Table

GROUPS = {
    "features": features.measure,
    "python": library.python,
    "stores": library.stores,
    "commands": commands.commands,
    "routes": routes.measure,
    "tenants": hosting.tenants,
    "history": hosting.history,
    "client": hosting.in_process,
    "money": hosting.money,
    "automations": hosting.automations,
    "tools": hosting.tools,
}

if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true")
    parser.add_argument("--only", default="", help="a pattern for an interface, a comma and a row")
    parser.add_argument("groups", nargs="*", help=", ".join(GROUPS))
    asked = parser.parse_args()
    for name in asked.groups or GROUPS:
        GROUPS[name](table := Table(asked.cpu, asked.only))
        table.print()
