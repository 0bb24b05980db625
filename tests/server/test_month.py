"""Monthly quotas, and the ledger that enforces and bills them."""

from collections import Counter

import pytest

from tests.server.deployment import JANUARY_2020, at_once, counters, eventually
from tests.server.graphs import chain, each, loop, put, spend, wait


def twenty_at_a_gate(server, then):
    """A tenant, its runs and what lets them go on to the node `then`. Both workers have some."""
    client, (gate, open_gate), ids = server.client("monthly"), server.gate(), []
    for _ in range(20):
        ids.append(client.start(chain(spend(gate=gate), then)))
        eventually(lambda: server.starts(ids[-1]))
    if len({pid for *_, pid in server.trace("start", *ids)}) == 2:
        return client, ids, open_gate
    open_gate()
    return None


@pytest.mark.parametrize("where", ["split_on_sqlite", "split_on_postgres"])
def test_of_twenty_runs_racing_for_room_for_seven_exactly_seven_start(request, where):
    server, paid = request.getfixturevalue(where), spend(reserve=100, seconds=0.3)
    client, ids, open_gate = eventually(lambda: twenty_at_a_gate(server, paid), 300)
    open_gate()
    states = [client.settled(run_id) for run_id in ids]

    assert len(server.trace("start", *ids)) == 20 + 7
    assert Counter(s["outcome"] for s in states) == {"completed": 7, "budget_exceeded": 13}
    assert {s["result"].get("scope") for s in states} == {None, "month"}
    total = sum((Counter(counters(state)) for state in states), Counter())
    assert sum((Counter(server.billed(i)) for i in ids), Counter()) == pytest.approx(total)
    usage = client.usage()
    assert {meter: line["spent"] for meter, line in usage.items()} == pytest.approx(total)
    assert (usage["tokens"]["spent"], usage["tokens"]["held"]) == (700, 0)


def test_no_reservation_is_refused_while_the_month_has_room(server):
    client = server.client("monthly")
    graph = each("[1, 2, 3]", spend(reserve=400, charge=10, seconds=0.02))
    states = at_once(4, lambda _: client.run(graph))
    assert [state["outcome"] for state in states] == ["completed"] * 4
    assert client.usage()["tokens"]["spent"] == 120


def test_a_reservation_larger_than_the_rest_of_the_month_never_starts(server):
    client = server.client("monthly")
    state = client.run(chain(spend(reserve=600), spend(reserve=101)))
    stop = {"status": "budget_exceeded", "meter": "tokens", "limit": 700, "spent": 701}
    assert (state["result"], state["node"]) == ({**stop, "scope": "month"}, "n2")
    assert (state["meters"]["tokens"], len(server.starts(state["id"]))) == (600, 1)
    assert client.run(chain(spend(reserve=100)))["outcome"] == "completed"


def test_an_unreserved_charge_that_crosses_the_month_ends_the_run_and_bars_its_stage(server):
    client = server.client("monthly")
    waiting = client.run(chain(wait(), spend()))["id"]
    state = client.run(chain(spend(charge=800, gate=server.gate()[0])))
    assert (state["result"]["scope"], state["result"]["spent"]) == ("month", 800)
    assert (client.usage()["tokens"]["spent"], state["can_continue"]) == (800, False)

    client.answer(waiting, "approval", {"ok": True})
    client.ok("POST", f"/api/run/{state['id']}/control", 409, json={"action": "continue"})
    assert client.state(state["id"]) == state
    ids = [waiting, client.start(chain(spend()))]
    assert [client.settled(i)["result"]["scope"] for i in [state["id"], *ids]] == ["month"] * 3
    assert not server.starts(*ids)
    assert client.run(chain(put("free", "true")))["outcome"] == "completed"
    assert server.client("monthly").run(chain(spend(reserve=700)))["outcome"] == "completed"

    upgraded = server.client("large", client.tenant)
    for run_id in ids:
        assert upgraded.state(run_id)["can_continue"]
        upgraded.control(run_id, "continue")
        ended = upgraded.settled(run_id)
        assert ended["outcome"] == "completed"
        assert server.billed(run_id) == pytest.approx(counters(ended))
    assert upgraded.state(waiting)["vars"] == {"approved": True}


def test_an_answer_goes_on_under_the_plan_of_whoever_gave_it(server):
    pro = server.client()
    run_id = pro.run(chain(wait(), spend(reserve=701), wait()))["id"]
    refusal = server.client("basic", pro.tenant).answer(run_id, "approval", {"ok": True})
    assert refusal.status_code == 400
    assert [(p["node"], p["code"]) for p in refusal.json()["problems"]] == [
        ("n3", "node_type_not_allowed")
    ]
    downgraded = server.client("monthly", pro.tenant)
    assert downgraded.answer(run_id, "approval", {"ok": True}).status_code == 200
    state = downgraded.settled(run_id)
    assert (state["plan"], state["result"]["scope"]) == ("monthly", "month")
    assert not server.starts(run_id)


def test_a_run_goes_on_under_a_plan_that_refuses_only_what_is_behind_it(server):
    client = server.client("monthly")
    nap = {"type": "sleep", "for": 0.001}
    run_id = client.run(chain(nap, spend(reserve=701)))["id"]
    server.change_plan(client, node_types=["entry", "stage", "terminal"], monthly={"tokens": 800})
    client.until(run_id, can_continue=True)
    client.control(run_id, "continue")
    assert client.settled(run_id)["outcome"] == "completed"


def test_the_stage_whose_charge_crossed_the_month_is_the_runs_node(server):
    state = server.client("monthly").run(chain(spend(charge=1), spend(charge=700), spend()))
    assert (state["result"]["scope"], state["node"], state["path"]) == ("month", "n2", "n2")


def test_a_built_in_counter_can_have_a_quota(server):
    client = server.client("monthly")
    state = client.run(loop(10**6))
    assert (state["result"]["meter"], state["result"]["scope"]) == ("steps", "month")
    assert client.usage()["steps"]["spent"] == state["meters"]["steps"] == 2000


def test_another_months_spend_does_not_count(server):
    client = server.client("monthly")
    server.bill(client.tenant, JANUARY_2020, "tokens", 700, "0.000002")
    assert client.run(chain(spend(reserve=700)))["outcome"] == "completed"
    assert client.ok("GET", "/api/usage", params={"month": "2020-01"})["total"] == "0.0014"


def test_fractions_fill_a_quota_exactly(server):
    client = server.client("monthly")
    state = client.run(chain(*[spend(reserve=n) for n in (699.4, 0.1, 0.2, 0.2, 0.1)]))
    assert (state["outcome"], client.usage()["tokens"]["spent"]) == ("completed", 700)


def test_usage_prices_the_month(server):
    client = server.client("monthly")
    run_id = client.start(chain(spend(charge=123), spend(reserve=7, gate=server.gate()[0])))
    eventually(lambda: len(server.starts(run_id)) == 2)
    priced = {"price": "0.000002", "cost": "0.000246"}
    tokens = {"meter": "tokens", "spent": 123, "held": 7, "quota": 700, **priced}
    eventually(lambda: client.usage()["tokens"] == tokens)
    assert client.ok("GET", "/api/usage")["total"] == "0.000246"
    client.control(run_id, "stop")
