"""Putting triggers, and schedules that fire in real time."""

import time

import pytest

from tests.server.automations.host import firings, hook, put, run_ids, save
from tests.server.deployment import eventually
from tests.server.graphs import chain, spend, wait

EACH_SECOND = {"cron": "* * * * * *"}
DAILY = {"cron": "0 9 * * 1-5", "timezone": "Europe/Paris"}
once = pytest.mark.parametrize("server", ["one_process"], indirect=True)


def make_due(server, client, ago=0):
    """Returns the time of the tick."""
    moment = int(time.time()) - ago
    schedules = f"tenant = '{client.tenant}' AND due IS NOT NULL"
    server.change(f"UPDATE stageflow_triggers SET due = {moment} WHERE {schedules}")
    return moment


def test_a_trigger_is_put_read_listed_and_deleted(server, client):
    save(client)
    made = put(client, DAILY, vars={"team": "nul \0"})
    assert made == client.ok("GET", "/api/triggers/it")
    assert (made["on"], made["version"], made["vars"]) == (DAILY, 1, {"team": "nul \0"})
    assert len(made["next"]) == 5 and made["next"][0] > time.time() and made["url"] is None
    assert client.ok("GET", "/api/schedule", params=DAILY) == {"next": made["next"]}
    off = client.ok("PUT", "/api/triggers/it", json={**made, "enabled": False})
    assert (off["enabled"], off["next"], off["created"]) == (False, [], made["created"])
    put(client, {"event": "a.b"}, "other")
    first = client.ok("GET", "/api/triggers?limit=1")
    rest = client.ok("GET", "/api/triggers", params={"cursor": first["next"], "pipeline": "job"})
    assert [each["name"] for each in first["triggers"] + rest["triggers"]] == ["it", "other"]
    assert "'it'" in client.ok("DELETE", "/api/pipelines/job", 409)["error"]
    for path in ("triggers/it", "triggers/other", "pipelines/job"):
        assert client.delete(f"/api/{path}").status_code == 204
        assert client.get(f"/api/{path}").status_code == 404


@once
@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ({"on": {"cron": "9 am"}}, 400, "on.cron: a line has five fields, and this has 2"),
        ({"on": {"cron": "0 25 * * *"}}, 400, "on.cron: bad hour"),
        ({"on": {"cron": "0 9 * 13 *"}}, 400, "on.cron: bad month"),
        ({"on": {"cron": "0 9 * * ٣L"}}, 400, "on.cron: bad day-of-week"),
        ({"on": {"cron": "0 9 30 2 *"}}, 400, "on.cron: it never fires"),
        ({"on": {"cron": "0 9 */31 2 1#2"}}, 400, "on.cron: it never fires"),
        ({"on": {"cron": "*/30 * * * * *"}}, 403, "30 s apart, and the plan's min_trigger_seconds"),
        ({"on": {**DAILY, "timezone": "Europe/Pariss"}}, 400, "did you mean 'Europe/Paris'"),
        ({"on": {**DAILY, "timezone": "../../etc/passwd"}}, 400, "on.timezone: no time zone"),
        ({"on": {}}, 400, "on: give one of"),
        ({"on": {**DAILY, "webhook": {}}}, 400, "on: give one of"),
        ({"on": {**DAILY, "when": "true"}}, 400, "on.when: it goes only with event"),
        ({"on": {"event": "a", "when": "data."}}, 400, "on.when: "),
        ({"on": {"event": "a", "when": "vars.a"}}, 400, "on.when: unknown name 'vars'"),
        ({"on": {"event": "a\n"}}, 400, "on.event: a type is"),
        ({"on": {"webhook": {"secret": "CANARY"}}}, 400, "a tenant's secret (HOOK_KEY)"),
        ({"on": {"webhook": {"url": "https://example.com"}}}, 400, "unknown field `url`"),
        ({"on": DAILY, "enable": False}, 400, "unknown field `enable`"),
        ({"on": DAILY, "vars": {"trigger": 1}}, 400, "vars: 'trigger' is set by each firing"),
        ({"on": DAILY, "vars": {"a": "x" * 64_000}}, 413, "vars: "),
        ({"on": DAILY, "pipeline": "missing"}, 404, "no such pipeline"),
        ({"on": DAILY, "version": 2}, 404, "no such pipeline or version"),
    ],
)
def test_a_wrong_trigger_is_refused_with_its_cause(client, body, status, words):
    save(client)
    refused = client.ok("PUT", "/api/triggers/it", status, json={"pipeline": "job", **body})
    assert words in refused["error"]
    assert client.ok("GET", "/api/triggers")["triggers"] == []


def test_a_trigger_stays_on_its_version_unless_it_follows(server, client):
    pinned, following = hook(client), hook(client, name="new", version="latest")
    save(client)
    started = [client.ok("POST", path, 202)["id"] for path in (pinned, following)]
    assert [client.settled(id)["version"] for id in started] == [1, 3]
    (listed,) = client.ok("GET", "/api/automations")["automations"]
    shown = [(t["version"], t["latest_version"], t["last_firing"]) for t in listed["triggers"]]
    assert shown == [(1, 3, firings(client)[0]), ("latest", 3, firings(client, "new")[0])]
    assert listed["last_run"] == client.ok("GET", "/api/runs")["runs"][0]
    assert listed["last_run"]["trigger"] == "new"
    assert put(client, {"webhook": {}}, status=200)["url"].endswith(pinned)
    assert client.settled(client.ok("POST", pinned, 202)["id"])["version"] == 3


def test_a_plan_bounds_the_triggers_even_those_made_before_it(server):
    client = server.client(max_triggers=2)
    older, newer = hook(client), hook(client, name="newer")
    assert "max_triggers is 2" in put(client, DAILY, "third", 403)["error"]
    put(client, {"webhook": {}}, status=200)
    server.change_plan(client, max_triggers=1)
    assert [client.post(path).status_code for path in (older, newer)] == [202, 403]


def test_after_downtime_a_schedule_fires_once(server, client):
    save(client)
    put(client, {"cron": "0 0 1 1 *"}, vars={"team": "support"})
    missed = make_due(server, client, ago=3 * 366 * 86_400)
    (firing,) = eventually(lambda: firings(client))
    state, when = client.settled(firing["run"]), time.strftime("%FT%TZ", time.gmtime(missed))
    assert (state["trigger"], state["outcome"], firing["time"]) == ("it", "completed", missed)
    assert state["vars"] == {
        "team": "support",
        "trigger": {"name": "it", "time": when, "data": None},
    }
    assert client.usage()["steps"]["spent"] == state["meters"]["steps"]
    query = "SELECT due FROM stageflow_triggers WHERE tenant = :tenant"
    assert server.rows(query, tenant=client.tenant)[0].due > time.time()


def test_a_tick_is_skipped_while_the_last_run_works_but_not_while_it_waits(server, client):
    gate, open_gate = server.gate()
    save(client, graph=chain(spend(gate=gate), wait()))
    put(client, {"cron": "@yearly"})

    def tick(number):
        make_due(server, client)
        return eventually(lambda: firings(client)[number:])[0]

    first, second = tick(0), tick(1)
    assert (second["status"], second["run"]) == ("skipped", None)
    assert first["run"] in second["reason"]
    open_gate()
    client.until(first["run"], status="waiting")
    assert tick(2)["status"] == "started"


def test_ticks_wait_for_room_in_a_full_queue(server):
    client = server.client(max_running=1, max_queued=0)
    save(client)
    for name in "abc":
        put(client, {"cron": "@yearly"}, name)
    make_due(server, client)
    eventually(lambda: len(run_ids(client)) == 3)
    assert [each["status"] for name in "abc" for each in firings(client, name)] == ["started"] * 3


@once
def test_a_tick_that_gives_up_on_a_full_queue_does_not_take_the_latest_one_with_it(server):
    client, (gate, open_gate) = server.client(max_running=1, max_queued=0), server.gate()
    save(client)
    put(client, {"cron": "@yearly"})
    client.start(chain(spend(gate=gate)))
    missed = make_due(server, client, ago=3 * 366 * 86_400)
    (first,) = eventually(lambda: firings(client))
    assert (first["status"], first["time"]) == ("refused", missed)
    open_gate()
    (second,) = eventually(lambda: firings(client)[1:])
    assert second["status"] == "started"
    assert time.gmtime(second["time"])[:4] == (time.gmtime().tm_year, 1, 1, 0)


@once
def test_a_tick_that_no_waiting_would_make_room_for_is_refused(server):
    client = server.client(max_waiting=1)
    save(client, graph=chain(wait()))
    put(client, {"cron": "@yearly"})
    client.run(None, name="job")
    make_due(server, client)
    (firing,) = eventually(lambda: firings(client))
    assert firing["status"] == "refused" and "max_waiting" in firing["reason"]


def test_a_suspended_tenants_triggers_stand_still_and_a_deleted_ones_go(server, client, stranger):
    operator, other, path = server.operator(), server.client(), hook(client, name="hook")
    save(other)
    for each in (client, other):
        put(each, {"cron": "@yearly"})
    record = f"/api/admin/tenants/{client.tenant}"
    operator.ok("PUT", record, json={"status": "suspended"})
    for each in (client, other):
        make_due(server, each)
    eventually(lambda: firings(other))
    assert stranger.post(path).status_code == 403
    assert firings(client) == run_ids(client) == []
    operator.ok("PUT", record, json={"status": "active"})
    eventually(lambda: firings(client))
    assert operator.delete(record).is_success
    assert stranger.post(path).status_code == 404
    for table in ("triggers", "firings", "questions", "notices"):
        assert not server.rows(
            f"SELECT 1 FROM stageflow_{table} WHERE tenant = :t", t=client.tenant
        )


@once
def test_a_stricter_plan_thins_a_schedule_out(server):
    client = server.client(min_trigger_seconds=1)
    save(client)
    made = put(client, EACH_SECOND)
    eventually(lambda: firings(client))
    server.change_plan(client, min_trigger_seconds=3600)

    def gap():
        shown = client.ok("GET", "/api/triggers/it")
        return shown["next"][0] - shown["last_firing"]["time"]

    eventually(lambda: gap() == 3600)
    client.ok("PUT", "/api/triggers/it", json={**made, "enabled": False})


def test_twenty_failures_in_a_row_pause_a_trigger(server, client):
    check = {"type": "condition", "condition": "1 / vars.trigger.data > 0", "then": "end"}
    graph = {"nodes": [{"id": "start", "type": "entry", "next": "check"}, {"id": "check", **check}]}
    graph["nodes"].append({"id": "end", "type": "terminal"})
    path = hook(client, graph)

    def fire(*numbers):
        for run_id in [client.ok("POST", path, 202, json=number)["id"] for number in numbers]:
            client.settled(run_id)
        return client.ok("GET", "/api/triggers/it")

    assert fire(*[0] * 19)["enabled"] and fire(1)["enabled"] and fire(*[0] * 19)["enabled"]
    paused = fire(0)
    assert not paused["enabled"] and "zero" in paused["paused"]
    assert "switched off" in client.ok("POST", path, 409)["error"]
    (told,) = server.receiver.awaited(client, "trigger.paused")
    assert (told["trigger"], told["error"]) == ("it", paused["paused"])
    client.ok("PUT", "/api/triggers/it", json={**paused, "enabled": True})
    assert fire(0)["paused"] is None


def test_a_pipeline_that_the_plan_has_come_to_refuse_makes_no_run(server, client):
    path = hook(client, chain(wait()), name="hook")
    put(client, {"cron": "@yearly"})
    server.change_plan(client, node_types=["entry", "terminal"])
    time.sleep(0.5)  # by then every process applies it
    make_due(server, client)
    (firing,) = eventually(lambda: firings(client))
    assert (firing["status"], firing["run"]) == ("refused", None) and "'wait'" in firing["reason"]
    for _ in range(20):
        assert "wait" not in client.ok("POST", path, 409)["error"]
    assert "'wait'" in client.ok("GET", "/api/triggers/hook")["paused"]
    assert put(client, {"webhook": {}}, "hook", 400)["problems"]
    assert run_ids(client) == []
