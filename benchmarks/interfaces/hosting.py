"""What a host and its tenants do beside running graphs: over HTTP, by command, and in process."""

import asyncio
import json
import time
from functools import cache, partial
from uuid import uuid4

import jwt

from benchmarks.interfaces.commands import children_time, succeeds
from benchmarks.interfaces.project import (
    ENVIRONMENT,
    PUBLIC_URL,
    SECRETS,
    call_tool,
    customer,
    project,
)
from benchmarks.interfaces.routes import bill
from benchmarks.orders import LINES, NODES, order, pricing
from benchmarks.server_harness import KINDS
from benchmarks.timing import Prepared, process_clock
from stageflow.server import create_app
from stageflow.server.db import audit
from stageflow.server.db import tenants as records
from stageflow.server.db.runs import new_id
from stageflow.server.db.tables import notices, runs, triggers
from tests.server.deployment import Client, eventually
from tests.server.graphs import chain, each, put, wait

FEW, SOME = (1, 10, 100), (10, 100, 1000)
SMALL = chain(put("n", "1"))


def on_each_database(group):
    """Gives `group` a running server, and the functions that add a row for it and for a command."""

    def measure(table) -> None:
        for kind in KINDS:
            with project(kind) as host:
                row = table.section(f"HTTP, {kind}", process_clock(host.serve().child.pid))
                group(host, row, table.section(f"Command, {kind}", children_time, repeats=2))

    return measure


def asks(client, method: str, path: str, body=None, **headers: str):
    """The work of one request. Its body is encoded beforehand, and its answer is not parsed."""
    content = None if body is None else json.dumps(body)

    def send() -> bool:
        once = {"Idempotency-Key": uuid4().hex}
        response = client.request(method, path, content=content, headers=once | headers)
        return response.is_success or response.text

    return send


def to_rest(host, work, condition=lambda: True):
    """`work`, and then all that the server does about it."""
    return lambda: work() is True and eventually(lambda: condition() and host.is_at_rest())


def enrol(host, count: int, ledger_rows: int = 0) -> None:
    """Add tenants until there are that many, each with an entry in the audit log."""
    known = len(host.rows("SELECT id FROM stageflow_tenants"))
    names = [f"customer-{n}" for n in range(known, count)]

    def add(connection):
        for name in names:
            records.next_revision(connection)
            records.store(connection, records.TenantRow(name, "shop", metadata={"crm": name}))
            audit.record(connection, "operator", "tenant.created", name)

    host.records.database.write(add)
    for name in names if ledger_rows else ():
        bill(host.records, name, ledger_rows)
    time.sleep(1.5)  # for the server to hear of them


@on_each_database
def tenants(host, row, command) -> None:
    operator, client = host.operator(), customer(host)
    claims = {"iss": "shop", "aud": "stageflow", "tenant": client.tenant, "role": "author"}

    def signed_in(size):
        def new_token():
            more = {"sub": uuid4().hex, "exp": time.time() + 600, "groups": ["staff"] * size}
            token = jwt.encode(claims | more, ENVIRONMENT["LOGIN_KEY"])
            return asks(client, "GET", "/api/caller", Authorization=f"Bearer {token}")

        return Prepared(new_token, lambda send: send())

    def with_secrets(work, size):
        for name in SECRETS[:size]:
            asks(client, "PUT", f"/api/secrets/{name}", {"value": uuid4().hex})()
        return work

    def erasing(size):
        def make():
            doomed = customer(host)
            for _ in range(size):
                asks(doomed, "POST", "/api/run", {"pipeline": SMALL, "wait": 60})()
            return asks(operator, "DELETE", f"/api/admin/tenants/{doomed.tenant}")

        return Prepared(make, lambda send: send())

    saving = asks(client, "PUT", "/api/secrets/SHOP_KEY", {"value": "shop-key-9876543210"})
    running = asks(client, "POST", "/api/run", {"pipeline": SMALL, "wait": 60})
    row("Sign in with a new JWT", "claims", SOME, signed_in)
    row("Store a secret", "secrets", FEW, partial(with_secrets, saving))
    row("A short run", "secrets", FEW, partial(with_secrets, running))
    row("Delete a tenant", "runs", (3, 30, 300), erasing)
    admin = "/api/admin"
    cases = [
        (row, "List tenants", asks(operator, "GET", f"{admin}/tenants")),
        (
            row,
            "Change a tenant",
            asks(operator, "PUT", f"{admin}/tenants/customer-9", {"metadata": {}}),
        ),
        (row, "Make a token", asks(operator, "POST", f"{admin}/tenants/customer-9/tokens", {})),
        (row, "Read the audit log", asks(operator, "GET", f"{admin}/audit")),
        (row, "`GET /metrics`", asks(operator, "GET", "/metrics")),
        (row, "A short run", running),
        (command, "List tenants", partial(succeeds, host.folder, "tenant", "list")),
        (
            command,
            "Change a tenant",
            partial(succeeds, host.folder, "tenant", "set", "customer-9", "--plan", "shop"),
        ),
        (
            command,
            "Make a token",
            partial(succeeds, host.folder, "token", "create", "--tenant", "customer-9"),
        ),
    ]
    as_it_grows(partial(enrol, host), "tenants", (100, 1000, 10_000), cases)


@on_each_database
def history(host, row, command) -> None:
    """Copies of one real run are put straight in the database. No filter finds any of them."""
    operator, client = host.operator(), customer(host)
    client.run(SMALL, name="job")

    def grow(size):
        def copy(connection):
            first, *rest = connection.execute(runs.select()).mappings()
            rows = [{**first, "id": new_id()} for _ in range(size - 1 - len(rest))]
            connection.execute(runs.insert(), rows)

        host.records.database.write(copy)
        if host.records.database.read(lambda c: c.dialect.name) == "postgresql":
            host.change("ANALYZE")  # as it soon would by itself

    filters = ["", "?outcome=failed", "?outcome=budget_exceeded", "?name=other"]
    paths = [(client, f"/api/runs{each}") for each in filters]
    paths += [(operator, f"/api/admin/runs{each}") for each in filters]
    paths += [(operator, "/metrics"), (operator, f"/api/admin/tenants/{client.tenant}")]
    cases = [
        (row, f"`GET {path}`".replace(client.tenant, "{id}"), asks(who, "GET", path))
        for who, path in paths
    ]
    as_it_grows(grow, "runs", (1000, 10_000, 100_000), cases)


def as_it_grows(grow, unit: str, sizes, cases) -> None:
    """Times every case at one size before the database grows to the next."""
    for size in sizes:
        grow(size)
        for row, what, work in cases:
            row(what, unit, sizes, lambda size, work=work: work, [size])


def in_process(table) -> None:
    with project(KINDS[0]) as host, asyncio.Runner() as loop:
        app = create_app(host.folder / "stageflow.toml")

        async def start(body):
            response = await app.client("acme").post("/api/run", content=body)
            return response.json()["state"]["outcome"] == "completed"

        def running(size):
            return partial(start, json.dumps({"pipeline": SMALL, "vars": order(size), "wait": 60}))

        loop.run(app.client().put("/api/admin/tenants/acme", json={"plan": "shop"}))
        table.section("In process", run=loop.run)("A short run", "order lines", LINES, running)


@on_each_database
def money(host, row, command) -> None:
    operator, client = host.operator(), customer(host)
    usage = partial(succeeds, host.folder, "usage")
    credits = f"/api/admin/tenants/{client.tenant}/credits"

    def spend(rows):
        bill(host.records, client.tenant, rows - len(host.rows("SELECT id FROM stageflow_ledger")))

    cases = [
        (row, "Usage", asks(client, "GET", "/api/usage")),
        (row, "Usage by day", asks(client, "GET", "/api/usage?by=day")),
        (row, "Usage by pipeline", asks(client, "GET", "/api/usage?by=pipeline")),
        (row, "1,000 rows of the ledger", asks(operator, "GET", "/api/admin/ledger")),
        (row, "Sell credit", asks(operator, "POST", credits, {"amount": "25.00"})),
        (command, "Usage", usage),
        (command, "Usage by day", partial(usage, "--by", "day")),
        (command, "Sell credit", partial(succeeds, host.folder, "credit", client.tenant, "25")),
    ]
    as_it_grows(spend, "ledger rows", (1000, 10_000, 100_000), cases)
    cases = [(command, "Usage", usage), (command, "Invoices", partial(usage, "--csv"))]
    cases += [(row, "`GET /metrics`", asks(operator, "GET", "/metrics"))]
    as_it_grows(partial(enrol, host, ledger_rows=10), "paying tenants", SOME, cases)


@on_each_database
def automations(host, row, command) -> None:
    stranger = Client(host.server.url)

    def triggered(count, on):
        client = customer(host)
        client.ok("PUT", "/api/pipelines/job", 201, json={"pipeline": SMALL})
        for n in range(count):
            body = {"pipeline": "job", "on": on(n)}
            client.last = client.ok("PUT", f"/api/triggers/t{n}", 201, json=body)
        return client

    def hooked(lines):
        path = triggered(1, lambda n: {"webhook": {}}).last["url"].removeprefix(PUBLIC_URL)
        plain = {"Content-Type": "application/json"}
        return to_rest(host, asks(stranger, "POST", path, order(lines), **plain))

    def on_event(when, count):
        client = triggered(count, lambda n: {"event": "paid", "when": when.format(n)})
        body = {"type": "paid", "data": {"shop": 0}}
        return to_rest(host, asks(client, "POST", "/api/events", body))

    def scheduled(count):
        return triggered(count, lambda n: {"cron": f"{n % 60} 9 1 7 *", "timezone": "Asia/Tokyo"})

    def ticking(count):
        mine = f"tenant = '{scheduled(count).tenant}'"
        late = f"SELECT 1 FROM {triggers.name} WHERE {mine} AND due < :now"

        def tick():
            host.change(f"UPDATE {triggers.name} SET due = {time.time() - 1} WHERE {mine}")
            return True

        return to_rest(host, tick, lambda: not host.rows(late, now=time.time()))

    def reading(path):
        return lambda count: asks(schedules(count), "GET", path)

    def is_told():
        return not host.rows(f"SELECT 1 FROM {notices.name}")

    def opening(count, client=None):
        graph = each("vars.order.lines", wait(show=["item"]))
        body = {"pipeline": graph, "vars": order(count), "wait": 60}
        return to_rest(host, asks(client or customer(host), "POST", "/api/run", body), is_told)

    def listing(count):
        opening(count, client := customer(host))()
        return asks(client, "GET", "/api/questions")

    def link(lines):
        graph = chain(wait(show=["order"])) | {"variables": {"approved": "bool"}}
        (client := customer(host)).run(graph, vars=order(lines))
        return eventually(lambda: last_link(host, client.tenant))

    def answer(path):
        return stranger.post(path, data={"ok": "true"}).is_success and eventually(host.is_at_rest)

    schedules = cache(scheduled)
    row("A webhook, to its run's end", "order lines", LINES, hooked)
    row("An event that fires them all", "triggers", FEW, partial(on_event, "data.shop <= {}"))
    row("An event that fires one", "triggers", SOME, partial(on_event, "data.shop == {}"))
    row("Schedules that fall due", "triggers", (3, 30, 300), ticking)
    row("List triggers", "triggers", SOME, reading("/api/triggers"))
    row("List automations", "triggers", SOME, reading("/api/automations"))
    row("Open questions, with a notice each", "questions", (3, 30, 300), opening)
    row("List questions", "questions", SOME, listing)
    row("An approval page", "order lines", LINES, lambda n: asks(stranger, "GET", link(n)))
    row("Approve by link", "order lines", LINES, lambda n: Prepared(partial(link, n), answer))


def last_link(host, tenant: str) -> str | None:
    for line in (host.folder / "notices").read_text().split("\n")[:-1]:
        if (data := json.loads(line))["tenant"] == tenant:
            return data["link"].removeprefix(PUBLIC_URL)
    return None


def tools(table) -> None:
    with project(KINDS[0]) as host:
        row, client = table.section("MCP", process_clock(host.serve().child.pid)), customer(host)

        def calls(name, /, **arguments):
            return lambda: bool(call_tool(client, name, **arguments))

        def unseen(name, size, /, **more):
            return Prepared(
                lambda: calls(name, pipeline=pricing(size), **more), lambda call: call()
            )

        def finished(size):
            return client.run(pricing(20), vars=order(size))["id"]

        listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
        row("`tools/list`", "", [1], lambda _: asks(client, "POST", "/mcp", listing))
        row("`read_guide`", "", [1], lambda _: calls("read_guide"))
        row("`search_stages`", "words", FEW, lambda n: calls("search_stages", query="list " * n))
        row("`validate_pipeline`", "nodes", NODES, partial(unseen, "validate_pipeline"))
        row("`save_pipeline`", "nodes", NODES, lambda n: unseen("save_pipeline", n, name=f"p{n}"))
        row("`read_pipeline`", "nodes", NODES, lambda n: calls("read_pipeline", name=f"p{n}"))
        row(
            "`read_run`",
            "order lines",
            LINES,
            lambda n: calls("read_run", run_id=finished(n), with_vars=True),
        )
