"""The routes for graphs and their runs, of a real server on loopback."""

import json
import time
from functools import partial
from itertools import count

from benchmarks.orders import NODES, PAID, PLAN_TOML, approval, fields, order, pricing
from benchmarks.server_harness import KINDS, database
from benchmarks.timing import Prepared, process_clock
from stageflow.server.db import pipelines
from stageflow.server.db.changes import Changes
from stageflow.server.db.ledger import LedgerEntry, month_of
from tests.server.deployment import Deployment
from tests.server.graphs import chain, spend

VARIABLES = (100, 1000, 10_000)
ROWS = (200, 2000, 20_000)
FIXED = ("/healthz", "/", "/openapi.json", "/api/meta", "/api/stages", "/api/schema")
FIXED += ("/api/secrets", "/api/examples")
_serials = count()


def bill(records, tenant: str, rows: int) -> None:
    """Add rows to this month's ledger, spread over 28 days, 20 pipelines and 3 meters."""
    first = time.mktime(time.strptime(f"{month_of()}-01 12", "%Y-%m-%d %H"))

    def entry(n: int) -> LedgerEntry:
        spent = f"meter{n % 3}", 7, True, first + n % 28 * 86_400, "0.1", "0.7"
        return LedgerEntry(tenant, "run", f"p{n % 20}", "a", "Spend", *spent)

    def add(connection) -> None:
        changes = Changes(connection, [tenant])
        changes.bill.add([*map(entry, range(rows))])
        changes.write()

    records.database.write(add)


class Tenant:
    """Makes work out of requests. Bodies are encoded beforehand, and answers are not parsed."""

    def __init__(self, deployment: Deployment) -> None:
        self.client = deployment.client("orders")
        self.name = self.client.tenant

    def send(self, method: str, path: str, body: str | None = None) -> bool:
        response = self.client.request(method, path, content=body)
        return response.is_success or response.text

    def get(self, path: str):
        return partial(self.send, "GET", path)

    def post(self, path: str, **body):
        return partial(self.send, "POST", path, json.dumps(body))

    def each_unseen(self, nodes: int, send):
        return Prepared(lambda: json.dumps({"pipeline": pricing(nodes), "vars": order()}), send)

    def run(self, body: str) -> bool:
        """Start a run, and follow it to its end as the editor does."""
        run_id = self.client.ok("POST", "/api/run", 201, content=body)["id"]
        return self.completes(run_id)

    def completes(self, run_id: str, first: int = 0) -> bool:
        events = self.client.get(f"/api/run/{run_id}/events?frames=delta&from={first}")
        return b'"outcome":"completed"' in events.content

    def settled(self, graph: dict, frame: dict) -> dict:
        return self.client.run(graph, vars=frame)

    def held(self, frame: dict) -> str:
        run_id = self.client.start(pricing(20), vars=frame, mode="step")
        return self.client.until(run_id, waiting=True)["id"]


def measure(table) -> None:
    for kind in KINDS:
        with database(kind) as (folder, url), Deployment(folder, url, plans=PLAN_TOML) as served:
            server_time = process_clock(served.serve().child.pid)
            row, tenant = table.section(f"HTTP, {kind}", server_time), Tenant(served)
            if kind == KINDS[0]:
                _without_records(row, tenant)
            _running(row, tenant)
            _steering(row, tenant)
            _saving(row, tenant)
            _listing(row, served)


def _without_records(row, tenant: Tenant) -> None:
    def validating(size):
        return tenant.each_unseen(size, partial(tenant.send, "POST", "/api/validate"))

    for path in FIXED:
        row(f"`GET {path}`", "", [1], lambda _, path=path: tenant.get(path))
    row("`POST /api/validate`", "nodes", NODES, validating)


def _running(row, tenant: Tenant) -> None:
    def beside(size):
        return partial(tenant.run, json.dumps({"pipeline": pricing(200), "vars": fields(size)}))

    def paying(stages, frame):
        graph = chain(*[spend(reserve=10, charge=7)] * stages)
        return partial(tenant.run, json.dumps({"pipeline": graph, "vars": frame}))

    def reading(ids, tail):
        return lambda size: tenant.get(f"/api/run/{ids[size]}{tail}")

    started = "`POST /api/run`, to its last event"
    row(started, "nodes", NODES, lambda size: tenant.each_unseen(size, tenant.run))
    row(started, "variables, 200 nodes", VARIABLES, beside)
    row(started, "paid stages", PAID, lambda size: paying(size, {}))
    row(started, "variables, 40 paid stages", VARIABLES, lambda size: paying(40, fields(size)))
    long = {size: tenant.settled(pricing(size), order())["id"] for size in NODES}
    wide = {size: tenant.settled(pricing(20), fields(size))["id"] for size in VARIABLES}
    row("`GET /api/run/{id}`", "variables", VARIABLES, reading(wide, ""))
    row("`GET …/pipeline`", "nodes", NODES, reading(long, "/pipeline"))
    row("`GET …/events?frames=delta`", "nodes", NODES, reading(long, "/events?frames=delta"))
    row("`GET …/events`", "variables", VARIABLES, reading(wide, "/events"))


def _steering(row, tenant: Tenant) -> None:
    held = {size: tenant.held(fields(size)) for size in VARIABLES}

    def steering(tail, **body):
        return lambda size: tenant.post(f"/api/run/{held[size]}/{tail}", **body)

    def answer(state):
        response = tenant.client.answer(state["id"], "approval", {})
        return response.is_success and tenant.completes(state["id"], state["events"])

    def answering(size):
        return Prepared(lambda: tenant.settled(approval(size), order()), answer)

    row("`POST …/control`", "variables", VARIABLES, steering("control", action="pause"))
    row("`POST …/vars`", "variables", VARIABLES, steering("vars", set={"total": 1}))
    row("`POST …/input`, to its last event", "nodes", NODES, answering)


def _saving(row, tenant: Tenant) -> None:
    def saving(size):
        put = partial(tenant.send, "PUT", f"/api/pipelines/p{size}")
        return tenant.each_unseen(size, put)

    row("`PUT /api/pipelines/{name}`", "nodes", NODES, saving)
    row("`GET /api/pipelines/{name}`", "nodes", NODES, lambda n: tenant.get(f"/api/pipelines/p{n}"))


def _listing(row, served: Deployment) -> None:
    """Each size is a tenant of its own, whose rows are put straight in the database."""
    tenants, document = {size: Tenant(served) for size in ROWS}, json.dumps(pricing(20))

    def insert(table, rows):
        served.records.database.write(lambda connection: connection.execute(table.insert(), rows))

    def save(tenant, name, versions):
        shared = {"tenant": tenant.name, "name": name, "updated": time.time(), "document": document}
        insert(pipelines.pipelines, [{**shared, "version": n + 1} for n in range(versions)])
        return f"/api/pipelines/{name}"

    def deleting(size):
        tenant = tenants[size * 10]
        delete = partial(tenant.send, "DELETE")
        return Prepared(lambda: save(tenant, f"d{next(_serials)}", size), delete)

    for size, tenant in tenants.items():
        save(tenant, "p", size // 10)
    versions = [size // 10 for size in ROWS]
    for path in ("/api/pipelines", "/api/pipelines/p/versions"):
        what = f"`GET {path.replace('/p/', '/{name}/')}`"
        row(what, "versions", versions, lambda size, path=path: tenants[size * 10].get(path))
    row("`DELETE /api/pipelines/{name}`", "versions", versions, deleting)
