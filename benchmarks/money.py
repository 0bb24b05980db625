"""What prices and credit cost a run, and whether reading slows down as the ledger grows.

python -m benchmarks.money [runs] [reading]
"""

import sys
import time
from statistics import median

from benchmarks.server_harness import KINDS, Server, served
from benchmarks.timing import print_table
from stageflow.server.db.changes import Changes
from stageflow.server.db.ledger import Entry, month_of

TERMS = {
    "no prices": {"prices": {"tokens": None}},
    "a price": {},
    "a ceiling, a month and credit": {
        "limits": {"counters": {"cost": "1"}},
        "monthly": {"cost": "1000000"},
        "prepaid": True,
    },
    "credit, and priced steps too": {"prices": {"steps": "0.0001"}, "prepaid": True},
}
ROWS = (1_000, 1_000_000)
_ROUNDS = 5
_AT_ONCE = 20_000


def runs(kind: str, server: Server) -> list[list[object]]:
    """The terms take turns, so that a busy machine slows them alike."""
    operator, jobs = server.deployment.operator(), {}
    for name, overrides in TERMS.items():
        jobs[name] = server.job()
        newest = max(
            operator.ok("GET", "/api/admin/tenants")["tenants"], key=lambda t: t["created"]
        )
        path = f"/api/admin/tenants/{newest['id']}"
        operator.ok("PUT", path, json={"overrides": overrides})
        once = {"Idempotency-Key": "benchmark"}
        operator.ok("POST", f"{path}/credits", json={"amount": "1000000"}, headers=once)
    rounds = [{n: server.measure(job, 64, 640) for n, job in jobs.items()} for _ in range(_ROUNDS)]
    return [
        [
            kind,
            name,
            median(each[name].rate for each in rounds),
            f"{median(each[name].cpu for each in rounds):.2f}",
        ]
        for name in TERMS
    ]


def fill(server: Server, tenant: str, rows: int) -> None:
    """Spread over 28 days, 20 pipelines and 3 meters."""
    first = time.mktime(time.strptime(f"{month_of()}-01 12", "%Y-%m-%d %H"))

    def add(connection, numbers: range) -> None:
        changes = Changes(connection, [tenant])
        entries = [
            Entry(
                tenant,
                "run",
                f"p{n % 20}",
                "a",
                "Spend",
                f"m{n % 3}",
                7,
                True,
                moment,
                "0.1",
                "0.7",
            )
            for n in numbers
            for moment in [first + n % 28 * 86_400]
        ]
        changes.bill.add(entries)
        changes.write()

    for start in range(0, rows, _AT_ONCE):
        some = range(start, min(start + _AT_ONCE, rows))
        server.deployment.records.database.write(lambda c, some=some: add(c, some))


def reading(kind: str, server: Server) -> list[list[object]]:
    operator, client = server.deployment.operator(), server.deployment.client("wide")
    times, filled = {}, 0
    for rows in ROWS:
        fill(server, client.tenant, rows - filled)
        filled = rows
        assert client.ok("GET", "/api/usage")["total"] == str(rows * 7 // 10)
        last = server.deployment.rows("SELECT max(id) FROM stageflow_ledger")[0][0]
        for caller, path in (
            (client, "/api/usage"),
            (client, "/api/usage?by=pipeline"),
            (client, "/api/usage?by=day"),
            (operator, f"/api/admin/ledger?cursor={last - 1000}"),
        ):
            took = [caller.get(path).raise_for_status().elapsed.total_seconds() for _ in range(50)]
            times.setdefault(path.partition("?cursor")[0], []).append(min(took) * 1000)
    return [[kind, f"`GET {path}`", *figures] for path, figures in times.items()]


def main() -> None:
    headings = {
        runs: ["Database", "Ten paid stages, 64 clients", "Runs a second", "CPU for each, ms"],
        reading: ["Database", "Least milliseconds of 50", *(f"{rows:,} rows" for rows in ROWS)],
    }
    for part, heading in headings.items():
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            rows = []
            for kind in KINDS:
                with served(kind) as server:
                    rows += part(kind, server)
            print_table(heading, rows)


if __name__ == "__main__":
    main()
