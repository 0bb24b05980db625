"""A server's database from any release is served, and its runs go on."""

from decimal import Decimal

import pytest

from stageflow.server.db.ledger import month_ends, month_of
from tests.server.deployment import Deployment, counters, eventually
from tests.server.make_fixture import FIXTURES, GATE, SAVED, TENANT, TEXT, loaded, start_done


@pytest.fixture(scope="module", params=sorted(path.name for path in FIXTURES.glob("server-*.gz")))
def old(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    (folder / GATE).touch()
    with (
        loaded(request.param, folder) as url,
        Deployment(folder, url, "retention_days = 36_500") as deployment,
    ):
        deployment.serve()
        yield deployment


@pytest.fixture
def client(old):
    return old.client("pro", TENANT)


def run_named(old, name):
    query = "SELECT run_id FROM stageflow_sources WHERE idempotency_key LIKE :key"
    return old.rows(query, key=f'%"{name}"%')[0].run_id


def test_the_first_release_is_kept():
    assert (FIXTURES / "server-0.1.0.sql.gz").exists()
    assert (FIXTURES / "server-0.1.0-postgres.sql.gz").exists()


def test_an_ended_run_keeps_its_result_events_key_and_graph(old, client):
    run_id = run_named(old, "done")
    assert start_done(client) == run_id
    assert client.state(run_id)["artifacts"] == {"copy": TEXT}
    assert client.events(run_id)[-1]["vars"] == {"text": TEXT, "copy": TEXT}
    assert client.ok("GET", "/api/pipelines/saved")["pipeline"] == SAVED
    assert old.billed(run_id)["tokens"] == 7


@pytest.mark.parametrize(
    ("name", "stages", "tokens"),
    [("waiting", 0, 5), ("answered", 0, 5), ("short", 1, 120), ("crashed", 1, 7), ("queued", 1, 1)],
)
def test_an_unfinished_run_finishes(old, client, name, stages, tokens):
    run_id = run_named(old, name)
    if name == "waiting":
        (question,) = client.ok("GET", "/api/questions")["questions"]
        assert (question["run"], question["input"], question["shown"]) == (run_id, "approval", {})
        assert client.answer(run_id, "approval", {"ok": True}).status_code == 200
    elif name == "short":
        client.control(run_id, "continue")
    state = client.settled(run_id)
    assert (state["outcome"], state["meters"]["tokens"]) == ("completed", tokens)
    assert Decimal(state["cost"]) == tokens * Decimal("0.000002")
    assert name != "answered" or state["artifacts"] == {"approved": TEXT}
    assert old.starts(run_id).total() == stages
    assert old.billed(run_id) == pytest.approx(counters(state))
    assert [event["index"] for event in client.events(run_id)] == list(range(state["events"]))


def test_a_run_that_the_month_stopped_is_kept_and_goes_on_when_there_is_room(old):
    run_id = run_named(old, "month")
    query = "SELECT updated, deadline FROM stageflow_tenant_runs WHERE id = :id"
    ((updated, kept_until),) = old.rows(query, id=run_id)
    assert kept_until == month_ends(month_of(updated)) + 7 * 86_400
    client = old.client("large", "thrifty")
    client.control(run_id, "continue")
    assert client.settled(run_id)["meters"]["tokens"] == old.billed(run_id)["tokens"] == 800


def test_old_rows_take_the_prices_in_force_when_they_are_migrated(old, client):
    run_id = run_named(old, "done")
    query = "SELECT meter, price, cost FROM stageflow_ledger WHERE run_id = :id"
    rows = {meter: (price, cost) for meter, price, cost in old.rows(query, id=run_id)}
    assert (rows["tokens"], rows["steps"]) == (("0.000002", "0.000014"), (None, None))
    assert client.state(run_id)["cost"] == "0.000014"

    eventually(old.is_at_rest)
    stored = old.rows("SELECT time, cost FROM stageflow_ledger WHERE tenant = :id", id=TENANT)
    months = {month_of(row.time) for row in stored}
    totals = [client.ok("GET", "/api/usage", params={"month": m})["total"] for m in months]
    assert sum(map(Decimal, totals)) == sum(Decimal(row.cost or 0) for row in stored)
