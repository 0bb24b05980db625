"""Telling the host, and what kill -9 does to that and to triggers."""

import json
import threading
import time
from contextlib import suppress
from datetime import datetime

import httpx
import pytest

from stageflow.config import ConfigError, load_config
from stageflow.server import create_app
from stageflow.server.db import notices, tables
from tests.server.automations.host import automated, firings, hook, put
from tests.server.deployment import CANARY, at_once, eventually
from tests.server.graphs import chain, spend, stage, wait

QUICK = {"liveness__SILENCE_SECONDS": 3, "notifier__TIMEOUT_SECONDS": 1}


def test_each_ending_is_told(server, client):
    done = client.ok("POST", hook(client), 202)["id"]
    failed = client.start(chain(stage("Leak")))
    client.control(client.run(chain(wait()))["id"], "stop")
    (told,) = server.receiver.awaited(client, "run.completed")
    state = client.state(done)
    same = {key: state[key] for key in ("name", "version", "trigger", "outcome", "error", "node")}
    assert told == same | {"tenant": client.tenant, "run": done, "stop": None} | {
        "meters": state["meters"]
    }
    (told,) = server.receiver.awaited(client, "run.failed")
    assert told["run"] == failed and "ConnectionError" in told["error"]
    assert CANARY not in json.dumps(told)
    client.control(failed, "breakpoints", nodes=[])
    client.control(failed, "retry")
    server.receiver.awaited(client, "run.failed", 2)
    poor = server.client("basic")
    poor.run(chain(spend(reserve=101)))
    (told,) = server.receiver.awaited(poor, "run.budget_exceeded")
    assert (told["stop"]["meter"], told["stop"]["limit"]) == ("tokens", 100)
    eventually(lambda: not server.rows("SELECT 1 FROM stageflow_notices"))
    assert len(server.receiver.of(client, "run.failed")) == 2
    for notice in server.receiver.taken.values():
        assert notice.keys() == {"type", "timestamp", "data"}
        assert datetime.fromisoformat(notice["timestamp"]).timestamp() <= time.time()


def test_one_tenants_notices_do_not_keep_anothers_waiting(server):
    busy, quiet = server.client(), server.client()

    def work(connection):
        told = [notices.new(each.tenant, "usage.threshold", {}) for each in [busy] * 150 + [quiet]]
        connection.execute(tables.notices.insert(), [notice._asdict() for notice in told])

    server.records.database.write(work)
    server.receiver.awaited(busy, "usage.threshold", 150)
    order = [notice["data"]["tenant"] for notice in [*server.receiver.taken.values()]]
    assert busy.tenant in order[order.index(quiet.tenant) :]


def test_a_notice_is_sent_again_unchanged_until_it_is_taken_or_three_days_old(tmp_path):
    tuning = {**QUICK, "timers__SWEEP_SECONDS": 0.1}
    with automated(tmp_path, f"sqlite:///{tmp_path}/db", ["run.completed"], **tuning) as server:
        server.serve()
        client, receiver = server.client(), server.receiver
        receiver.status = 0
        _, kept = (client.run(chain())["id"] for _ in range(2))
        eventually(lambda: len(receiver.tries) >= 2)
        assert client.run(chain(spend(fail=True)))["outcome"] == "failed"
        receiver.status = 302
        eventually(lambda: len(receiver.tries) >= 4)
        oldest = "(SELECT min(id) FROM stageflow_notices)"
        server.change(f"UPDATE stageflow_notices SET time = time - 3 * 86400 WHERE id = {oldest}")
        eventually(lambda: "gave up 1 notices" in server.server.output)
        receiver.status = 200
        eventually(lambda: not server.rows("SELECT 1 FROM stageflow_notices"))
        assert [notice["data"]["run"] for notice in receiver.taken.values()] == [kept]
        assert len({each for each in receiver.tries if kept.encode() in each[1]}) == 1
        assert "did not take a notice" in server.server.output


def test_kills_lose_and_double_no_tick_no_webhook_and_no_notice(tmp_path, database_url):
    with automated(tmp_path, database_url, **QUICK) as server:
        workers, receiver = server.split(), server.receiver
        receiver.stop()
        client = server.client(max_triggers=50, min_trigger_seconds=1)
        path, accepted, is_over = hook(client, chain(spend(seconds=0.05))), {}, threading.Event()
        names = [f"yearly {number}" for number in range(10)]
        for name in names:
            put(client, {"cron": "@yearly"}, name)
        ticking = put(client, {"cron": "* * * * * *"}, "each second")

        def keep_sending():
            while not is_over.wait(0.02) or len(accepted) < 10:
                key = str(len(accepted))
                while key not in accepted:
                    with suppress(httpx.TransportError):
                        sent = client.post(path, json=key, headers={"Idempotency-Key": key})
                        accepted[key] = sent.raise_for_status().json()["id"]
                    time.sleep(0.02)

        def tick_and_kill():
            eventually(lambda: len(accepted) > 3 and firings(client, "each second"))
            server.change(f"UPDATE stageflow_triggers SET due = {int(time.time())} WHERE {yearly}")
            eventually(lambda: server.rows(fired))
            for process in (workers[0], server.server):
                process.kill()
            server.serve("--no-worker")
            eventually(lambda: len(server.rows(fired)) == len(names))

        def act(part):
            try:
                (keep_sending, tick_and_kill)[part]()
            finally:
                is_over.set()

        yearly = "name LIKE 'yearly%'"
        fired = f"SELECT 1 FROM stageflow_triggers WHERE {yearly} AND firings > 0"
        at_once(2, act)
        client.ok("PUT", "/api/triggers/each second", json={**ticking, "enabled": False})
        eventually(server.is_at_rest)
        workers[1].kill()  # with notices that it has taken, and failed to send
        server.launch("worker")
        receiver.start()

        stored = server.rows("SELECT run_id, vars FROM stageflow_sources")
        causes = {run_id: json.loads(variables)["trigger"] for run_id, variables in stored}
        hooked = [(cause["data"], id) for id, cause in causes.items() if cause["name"] == "it"]
        assert sorted(hooked) == sorted(accepted.items())
        for name in (*names, "each second"):
            ticks = firings(client, name)
            assert len({each["time"] for each in ticks}) == len(ticks)
            started = {each["run"] for each in ticks if each["status"] == "started"}
            assert started == {id for id, cause in causes.items() if cause["name"] == name}
            assert len(started) == 1 or (name == "each second" and started)
        told = receiver.awaited(client, "run.completed", len(causes))
        assert sorted(data["run"] for data in told) == sorted(causes)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('public_url = "flows.example.com"', "public_url: expected an address"),
        ('[notify]\nsecret = "KEY"', "notify.url: expected"),
        ('[notify]\nurl = "https://a.example"\nsecret = "whsec_YWJj"', "the name of the variable"),
        ('[notify]\nurl = "https://a.example"\nsecret = "K"\ntypes = ["run"]', "no type 'run'"),
        ('[notify]\nurl = "https://a.example"\nsecret = "UNSET_KEY"', "UNSET_KEY must hold a key"),
        ('[events.ticket.created]\ndescription = "a"', 'needs quotes: [events."ticket.created"]'),
        ('[events."a b"]', "events.a b: a type is"),
    ],
)
def test_a_wrong_setting_stops_the_start(tmp_path, text, words):
    (tmp_path / "stageflow.toml").write_text(f"{text}\n[plans.a]")
    with pytest.raises(ConfigError) as refusal:
        create_app(load_config(tmp_path / "stageflow.toml"))
    assert words in str(refusal.value) and "YWJj" not in str(refusal.value)
