"""What prices and credit cost a run on the server: python -m benchmarks.money"""

from statistics import median

from benchmarks.server_harness import KINDS, Server, served
from benchmarks.timing import print_table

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
_ROUNDS = 5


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


if __name__ == "__main__":
    rows = []
    for kind in KINDS:
        with served(kind) as server:
            rows += runs(kind, server)
    heading = ["Database", "Ten paid stages, 64 clients", "Runs a second", "CPU for each, ms"]
    print_table(heading, rows)
