"""Prices, ceilings in money, credit, and the ledger as a billing system follows it."""

import csv
import json
import time
from decimal import Decimal
from functools import partial
from uuid import uuid4

import pytest

from stageflow.server.db import ledger
from stageflow.server.db.changes import Changes
from stageflow.server.usage import Month
from stageflow.storage.statements import insert
from tests.server.deployment import JANUARY_2020, Deployment, at_once, eventually
from tests.server.graphs import chain, each, loop, put, spend, wait

CENT_A_TOKEN = {"tokens": "0.01"}


@pytest.fixture
def operator(server):
    return server.operator()


@pytest.fixture
def prepaid(server):
    return server.client(prepaid=True, prices=CENT_A_TOKEN)


def give(operator, tenant, amount, key=None, **more):
    path, key = f"/api/admin/tenants/{tenant}/credits", key or uuid4().hex
    return operator.post(path, json={"amount": amount, **more}, headers={"Idempotency-Key": key})


def usage(client, **query):
    return client.ok("GET", "/api/usage", params=query)


def ledger_of(operator, tenant):
    rows, cursor = [], ""
    while True:
        page = operator.ok("GET", "/api/admin/ledger", params={"cursor": cursor})
        if not page["rows"]:
            return [row for row in rows if row["tenant"] == tenant]
        rows, cursor = rows + page["rows"], page["next"]


def test_a_change_of_price_changes_no_past_figure(server, operator):
    client = server.client(prices={"tokens": "0.100000000000000001", "steps": "0.01"})
    graph = chain(spend(charge=3), wait(), spend(charge=5, cost="0.25"))
    waiting = client.run(graph, name="report")
    assert waiting["cost"] == usage(client)["total"] == "0.330000000000000003"

    dearer = {"overrides": {"prices": {"tokens": "2", "steps": "1"}}}
    operator.ok("PUT", f"/api/admin/tenants/{client.tenant}", json=dearer)
    assert client.state(waiting["id"])["cost"] == usage(client)["total"] == waiting["cost"]
    assert client.ok("GET", "/api/meta")["prices"] == {"tokens": "2", "steps": "1"}
    client.answer(waiting["id"], "approval", {"ok": True})
    state, total = client.settled(waiting["id"]), "12.580000000000000003"
    assert (state["cost"], state["meters"]["cost"], usage(client)["total"]) == (total, 12.58, total)
    assert client.ok("GET", "/api/runs")["runs"][0]["cost"] == total
    tokens = client.usage()["tokens"]
    assert (tokens["spent"], tokens["price"], tokens["cost"]) == (8, None, "10.300000000000000003")
    assert [tuple(line.values()) for line in usage(client)["lines"]] == [
        ("cost", 0.25, None, "0.25"),
        ("steps", 3, "0.01", "0.03"),
        ("steps", 2, "1", "2"),
        ("tokens", 3, "0.100000000000000001", "0.300000000000000003"),
        ("tokens", 5, "2", "10"),
    ]
    rows = [row for row in ledger_of(operator, client.tenant) if row["stage"]]
    assert [(r["pipeline"], r["meter"], r["amount"], r["price"], r["cost"]) for r in rows] == [
        ("report", "tokens", 3, "0.100000000000000001", "0.300000000000000003"),
        ("report", "tokens", 5, "2", "10"),
        ("report", "cost", 0.25, None, "0.25"),
    ]


def test_a_month_has_a_ceiling_in_money(server):
    client = server.client(prices=CENT_A_TOKEN, monthly={"cost": "0.30"})
    states = at_once(6, lambda _: client.run(chain(spend(reserve=10))))
    stop = {"status": "budget_exceeded", "meter": "cost", "limit": 0.3, "spent": 0.4}
    stops = [state for state in states if state["outcome"] != "completed"]
    assert [(s["result"], s["can_continue"]) for s in stops] == [
        (stop | {"scope": "month"}, False)
    ] * 3
    line = client.usage()["cost"]
    assert (line["spent"], line["quota"], line["cost"]) == (0.3, 0.3, None)


def test_a_run_stops_for_want_of_credit_and_goes_on_after_a_top_up(server, operator, prepaid):
    assert give(operator, prepaid.tenant, "1.00").json() == {"balance": "1"}
    state = prepaid.run(chain(spend(reserve=90, charge=70), spend(reserve=31)))
    stop = {"status": "budget_exceeded", "meter": "cost", "limit": 0.3, "spent": 0.31}
    assert (state["result"], state["can_continue"]) == (stop | {"scope": "credit"}, False)
    assert len(server.starts(state["id"])) == 1
    assert prepaid.run(chain(put("free", "true")))["outcome"] == "completed"

    assert give(operator, prepaid.tenant, "0.01").json() == {"balance": "0.31"}
    assert prepaid.state(state["id"])["can_continue"]
    prepaid.control(state["id"], "continue")
    assert prepaid.settled(state["id"])["cost"] == "1.01"
    assert usage(prepaid)["credit"] == {"balance": "0", "held": "0"}


def test_credit_that_a_stage_holds_is_neither_spent_nor_taken_back(server, operator, prepaid):
    give(operator, prepaid.tenant, "1")
    gate, open_gate = server.gate()
    holder = prepaid.start(chain(spend(reserve=80, charge=10, gate=gate)))
    eventually(lambda: usage(prepaid)["credit"] == {"balance": "1", "held": "0.8"})
    behind = prepaid.start(chain(spend(reserve=50)))
    refusal = give(operator, prepaid.tenant, "-0.21")
    assert refusal.status_code == 409 and "at most 0.2 can be taken back" in refusal.text
    assert not server.starts(behind)
    open_gate()
    assert [prepaid.settled(run)["outcome"] for run in (holder, behind)] == ["completed"] * 2
    assert give(operator, prepaid.tenant, "-0.4").json() == {"balance": "0"}


def test_no_stage_waits_for_what_a_crashed_run_in_the_queue_owes(server, operator, prepaid):
    give(operator, prepaid.tenant, "1")

    def set_aside(amounts, connection):
        changes = Changes(connection, [prepaid.tenant])
        changes.loads[prepaid.tenant].set_aside("0" * 32, amounts, amounts)
        changes.write()

    server.records.database.write(partial(set_aside, {"cost": "0.6"}))
    stop = prepaid.run(chain(spend(reserve=50)))["result"]
    assert (stop["scope"], stop["limit"], stop["spent"]) == ("credit", 0.4, 0.5)
    server.records.database.write(partial(set_aside, {}))


def test_a_charge_past_its_reservation_is_a_debt_that_bars_its_stage(server, operator, prepaid):
    give(operator, prepaid.tenant, "1")
    state = prepaid.run(chain(spend(charge=150, gate=server.gate()[0])))
    assert (state["result"]["scope"], usage(prepaid)["credit"]["balance"]) == ("credit", "-0.5")
    again = prepaid.run(chain(spend(charge=1)))
    assert again["result"]["scope"] == "credit" and not server.starts(again["id"])


@pytest.mark.parametrize(
    ("meter", "graph", "left"),
    [
        ("steps", loop(10**6), "0.01"),
        ("steps", each(str([0] * 99), spend(seconds=0.01)), "0.01"),
        ("iterations", each(str([0] * 34), put("x", "1")), "1"),
    ],
    ids=["a loop", "lanes", "a map"],
)
def test_the_engines_own_counters_come_out_of_credit(server, operator, meter, graph, left):
    client = server.client(prepaid=True, prices={meter: "0.03"})
    give(operator, client.tenant, "1")
    states = at_once(2, lambda _: client.run(graph))
    assert {state["result"]["scope"] for state in states} == {"credit"}
    assert usage(client)["credit"]["balance"] == left
    assert sum(Decimal(state["cost"]) for state in states) == 1 - Decimal(left)


def test_a_stage_that_only_its_own_runs_steps_leave_no_room_for_is_refused(server, operator):
    client = server.client(prepaid=True, prices={"steps": "0.1", "tokens": "0.01"})
    give(operator, client.tenant, "10")
    assert client.run(chain(spend(reserve=981)))["result"]["scope"] == "credit"


def test_priced_seconds_end_a_run_when_the_credit_is_gone(server, operator):
    client = server.client(prepaid=True, prices={"seconds": "1"})
    assert client.run(chain(spend()))["result"]["scope"] == "credit"
    give(operator, client.tenant, "0.5")
    state = client.run(chain(spend(gate=server.gate()[0])))
    assert state["result"]["scope"] == "credit"
    assert Decimal(state["cost"]) == Decimal(str(state["meters"]["seconds"]))


def test_a_repeated_top_up_counts_once(operator, prepaid):
    answers = at_once(6, lambda _: give(operator, prepaid.tenant, "25.00", "order-1").json())
    assert answers == [{"balance": "25"}] * 6
    refusal = give(operator, prepaid.tenant, "26", "order-1")
    assert refusal.status_code == 409 and "another amount" in refusal.text
    assert usage(prepaid)["credit"]["balance"] == "25"
    entries = operator.ok("GET", "/api/admin/audit", params={"tenant": prepaid.tenant})["entries"]
    assert [entry["action"] for entry in entries] == ["credit.given"]


def test_a_bad_top_up_changes_nothing(operator, prepaid):
    for amount, cause in {
        25.0: "amount",
        "NaN": "expected a decimal",
        "1e3": "expected a decimal",
        "1,5": "expected a decimal",
        "0.00": "must not be zero",
        "0." + "0" * 30 + "1": "at most 18 decimal places",
        "9" * 10_000: "at most 15 digits",
    }.items():
        refusal = give(operator, prepaid.tenant, amount)
        assert refusal.status_code == 400 and cause in refusal.json()["error"], amount
    assert give(operator, prepaid.tenant, "-1").status_code == 409
    assert give(operator, prepaid.tenant, "1", note="a\0b").status_code == 400
    assert give(operator, "nobody", "1").status_code == 404
    keyless = operator.post(f"/api/admin/tenants/{prepaid.tenant}/credits", json={"amount": "1"})
    assert keyless.status_code == 400 and "idempotency-key" in keyless.text.lower()
    for overrides in (
        {"prices": {"tokens": 0.1}},
        {"prices": {"cost": "1"}},
        {"monthly": {"cost": "-1"}},
    ):
        path = f"/api/admin/tenants/{prepaid.tenant}"
        operator.ok("PUT", path, 400, json={"overrides": overrides})
    assert usage(prepaid)["credit"]["balance"] == "0"


def test_usage_splits_by_pipeline_and_by_day(server, client):
    for day, pipeline, amount in [(0, "b", 1), (0, None, 20), (1, "b", 300), (1, "a", 4000)]:
        server.bill(client.tenant, JANUARY_2020 + day * 86_400, "pages", amount, "0.1", pipeline)

    def totals(by):
        return [(g["key"], g["total"]) for g in usage(client, month="2020-01", by=by)["groups"]]

    assert totals("pipeline") == [(None, "2"), ("a", "400"), ("b", "30.1")]
    assert totals("day") == [("2020-01-02", "2.1"), ("2020-01-03", "430")]
    month = usage(client, month="2020-01")
    shown = [month[key] for key in ("total", "currency", "resets", "credit", "groups")]
    assert shown == ["432.1", "USD", 1_580_515_200, None, None]
    client.ok("GET", "/api/usage?by=meter", 400)
    few = server.records.database.read(lambda c: Month(c, client.tenant, "2020-01", "pipeline", 2))
    assert [line.cost for line in few.groups["(others)"]] == [Decimal("30.1")]


def test_the_csv_is_an_invoice(server, operator):
    client, note = server.client(prices=CENT_A_TOKEN), '=cmd|"sorry"'
    server.bill(client.tenant, time.time(), "tokens", 50, "0.02", "-1+1")
    client.run(chain(spend(charge=300)), name="report")
    assert give(operator, client.tenant, "0.75", note=note).json() == {"balance": None}
    assert server.command("credit", client.tenant, "-0.05").returncode == 0

    report = server.command("usage", "--csv", "--by", "pipeline", "--tenant", client.tenant).stdout
    rows = [row for row in csv.DictReader(report.splitlines()) if row["cost"]]
    assert [
        (r["pipeline"], r["meter"], r["amount"], r["price"], r["cost"], r["note"]) for r in rows
    ] == [
        ("'-1+1", "tokens", "50", "0.02", "1", ""),
        ("report", "tokens", "300", "0.01", "3", ""),
        ("", "adjustment", "1", "-0.75", "-0.75", f"'{note}"),
        ("", "adjustment", "1", "0.05", "0.05", ""),
    ]
    shown = usage(client)
    assert (shown["total"], shown["adjustments"][0]["note"]) == ("3.3", note)
    assert sum(Decimal(row["cost"] or 0) for row in ledger_of(operator, client.tenant)) == Decimal(
        "3.3"
    )
    assert json.loads(server.command("usage", "--json", "--tenant", client.tenant).stdout) == [
        shown
    ]


def test_credit_from_the_command_line(one_process):
    client = one_process.client(prepaid=True)
    for _ in range(2):
        done = one_process.command("credit", client.tenant, "1250.5", "--key", "order-1")
        assert done.stdout == "Balance: 1,250.50 USD\n"
    refused = one_process.command("credit", client.tenant, "-2000")
    assert refused.returncode == 2 and "at most 1250.5" in refused.stderr
    assert "credit left" in one_process.command("usage", "--tenant", client.tenant).stdout


def test_a_follower_is_not_led_past_a_row_that_commits_late(split_on_postgres):
    server, tenant = split_on_postgres, uuid4().hex
    operator, cursor = server.operator(), ""

    def page():
        return operator.ok("GET", "/api/admin/ledger", params={"cursor": cursor})

    eventually(server.is_at_rest)
    while (found := page())["rows"]:
        cursor = found["next"]
    with server.records.database.engine.begin() as slow:
        late = ledger.LedgerEntry(tenant, "run", None, None, None, "late", 1, True, time.time())
        insert(slow, ledger.additions([late]))
        server.bill(tenant, time.time(), "prompt", 1)
        assert page() == {"rows": [], "next": cursor or "0"}
    assert [row["meter"] for row in page()["rows"]] == ["late", "prompt"]
    for bad in ("x", "-1", "9" * 18):
        operator.ok("GET", "/api/admin/ledger", 400, params={"cursor": bad})


def test_what_a_crash_left_unbilled_is_billed_on_the_old_terms(tmp_path):
    with Deployment(tmp_path, f"sqlite:///{tmp_path}/db", liveness__SILENCE_SECONDS=2) as server:
        first, (gate, open_gate) = server.serve(), server.gate()
        client = server.client(prices={"tokens": "0.01", "steps": "0.1"})
        run_id = client.start(chain(spend(reserve=50, gate=gate)))
        eventually(lambda: server.starts(run_id))
        first.kill()
        server.client("pro", client.tenant, prepaid=True, prices={"tokens": "1", "steps": "5"})
        open_gate()
        server.serve()
        state = client.settled(run_id)
        assert (state["result"]["scope"], state["cost"]) == ("credit", "0.7")
        assert (usage(client)["total"], usage(client)["credit"]["balance"]) == ("0.7", "0")
