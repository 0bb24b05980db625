"""Processes and databases that go away."""

import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.server.deployment import Deployment, at_once, counters, eventually
from tests.server.graphs import chain, put, spend, stage, wait
from tests.support.cluster import Cluster
from tests.support.database_faults import full_postgres_disk


def assert_whole(deployment, client, ids):
    """Every run completed, is billed exactly, ended each node once, and left nothing behind."""
    for run_id in ids:
        state, events = client.settled(run_id), client.events(run_id)
        assert state["outcome"] == "completed", state
        assert deployment.billed(run_id) == pytest.approx(counters(state))
        assert [event["index"] for event in events] == list(range(state["events"]))
        ends = Counter(event["path"] for event in events if event["type"] == "node_exit")
        assert set(ends.values()) == {1}
        charged = [event["payload"] for event in events if event["type"] == "stage_charged"]
        assert sum(payload["tokens"] for payload in charged) == state["meters"]["tokens"]
    eventually(lambda: deployment.is_at_rest())


def test_a_killed_workers_runs_go_on_elsewhere_within_30_seconds(deployment):
    (victim,) = deployment.split(workers=1)
    client, (gate, open_gate) = deployment.client("large"), deployment.gate()
    quick = [spend(reserve=10, charge=3, seconds=0.05)] * 4
    held = client.start(chain(*quick, spend(reserve=10, charge=3, gate=gate)))
    eventually(lambda: len(deployment.starts(held)) == 5)
    deployment.launch("worker").ready()
    ids = [held, *(client.start(chain(*quick)) for _ in range(30))]
    eventually(lambda: len(deployment.trace("end", *ids)) > 30)
    victim.kill()
    killed = time.monotonic()
    open_gate()
    client.until(held, status="finished")
    assert time.monotonic() - killed < 30
    assert_whole(deployment, client, ids)

    for run_id in ids:
        # Only a run's last stage on the victim can have been in flight, and so run again.
        started = deployment.trace("start", run_id)
        on_victim = [key for _, key, _, pid in started if pid == victim.child.pid]
        again = [key for key, times in deployment.starts(run_id).items() if times > 1]
        assert again in ([], on_victim[-1:])
    assert client.state(held)["meters"]["tokens"] == 5 * 3 + 10  # the lost attempt, as reserved


def test_a_frozen_worker_that_was_replaced_can_write_nothing(tmp_path, postgres_url):
    with Deployment(tmp_path, postgres_url, liveness__SILENCE_SECONDS=4) as deployment:
        (frozen,) = deployment.split(workers=1)
        client, (gate, open_gate) = deployment.client("large"), deployment.gate()
        run_id = client.start(chain(spend(reserve=10, gate=gate), spend(reserve=1)))
        eventually(lambda: deployment.starts(run_id))
        frozen.child.send_signal(signal.SIGSTOP)
        deployment.launch("worker")
        open_gate()
        state = client.settled(run_id)
        frozen.child.send_signal(signal.SIGCONT)
        eventually(lambda: "was taken over" in frozen.output)
        assert client.state(run_id) == state
        assert (state["meters"]["tokens"], len(deployment.trace("start", run_id))) == (21, 3)
        assert_whole(deployment, client, [run_id])


def test_sigterm_lets_stages_finish_and_hands_the_runs_over(deployment):
    (leaving,) = deployment.split(workers=1)
    client, (gate, open_gate) = deployment.client("large"), deployment.gate()
    working = client.start(chain(spend(reserve=5, gate=gate), spend(reserve=5)))
    stepping = client.start(chain(spend(reserve=5), put("b", "vars.a")), breakpoints=["n2"])
    client.until(stepping, waiting=True)
    client.ok("POST", f"/api/run/{stepping}/vars", json={"set": {"a": 1}})
    eventually(lambda: deployment.starts(working))
    leaving.child.terminate()
    client.until(stepping, queued=True)
    open_gate()
    assert leaving.child.wait(30) == 0
    assert "Traceback" not in leaving.output

    deployment.launch("worker")
    client.until(stepping, waiting=True, node="n2")
    client.control(stepping, "resume")
    assert_whole(deployment, client, [working, stepping])
    assert list(deployment.starts(working, stepping).values()) == [1, 1, 1]
    assert client.state(stepping)["vars"] == {"a": 1, "b": 1}


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_streams_and_waits_outlive_a_restart(tmp_path, database_url, ending):
    tuning = {"liveness__SILENCE_SECONDS": 3, "worker__GRACE_SECONDS": 0.1}
    with Deployment(tmp_path, database_url, **tuning) as deployment:
        deployment.serve()
        client, (gate, open_gate) = deployment.client("large"), deployment.gate()
        working = client.start(chain(spend(reserve=1), spend(reserve=1, gate=gate), put("a", "1")))
        asked = client.run(chain(spend(reserve=1), wait()))["id"]
        stream, seen = client.follow(working), []
        while not seen or (seen[-1]["type"], seen[-1]["node"]) != ("stage_started", "n2"):
            seen.append(next(stream))
        timed = client.run(chain(spend(reserve=1), wait(timeout=2, on_timeout="end")))["id"]

        deployment.server.end(ending)
        with pytest.raises(httpx.TransportError):  # a cut is never a clean close
            for event in stream:
                seen.append(event)
        assert "Traceback" not in deployment.server.output
        open_gate()
        deployment.serve()
        seen += client.events(working, **{"from": len(seen)})
        assert seen == client.events(working) and seen[-1]["vars"] == {"a": 1}
        client.until(timed, status="finished")
        assert "wait_timed_out" in [event["type"] for event in client.events(timed)]
        assert client.answer(asked, "approval", {"ok": True}).status_code == 200
        assert_whole(deployment, client, [working, asked, timed])


def test_sigterm_among_short_runs_fails_none_and_logs_no_error(tmp_path, sqlite_url):
    graph = chain(*[put("a", "1")] * 30)
    with Deployment(tmp_path, sqlite_url) as deployment:
        for _ in range(2):
            server, client = deployment.serve(), deployment.client()
            at_once(40, lambda _, client=client: client.start(graph))
            assert server.end() == 0
            assert "ERROR" not in server.output
        deployment.serve()
        ended = "SELECT status FROM stageflow_tenant_runs WHERE status != 'running'"
        eventually(lambda: len(deployment.rows(ended)) == 2 * 40)
        assert set(deployment.rows(ended)) == {("finished",)}


def test_a_stages_question_stays_open_while_its_run_changes_workers(tmp_path, sqlite_url):
    with Deployment(tmp_path, sqlite_url, worker__GRACE_SECONDS=0.1) as deployment:
        (leaving,) = deployment.split(workers=1)
        client = deployment.client()
        run_id = client.start(chain(stage("Ask", {"text": "t"})))
        requests = eventually(lambda: client.state(run_id)["requests"])
        leaving.end()
        refusal = client.answer(run_id, "reply", {"text": "too soon"})
        assert (refusal.status_code, refusal.headers["Retry-After"]) == (503, "1")

        (hold := tmp_path / f"hold-{run_id}").touch()
        deployment.launch("worker")
        assert any(event["type"] == "session_restored" for event in client.follow(run_id))
        assert client.state(run_id)["requests"] == requests
        with ThreadPoolExecutor(1) as thread:
            answer = thread.submit(client.answer, run_id, "reply", {"text": "kept"})
            eventually(lambda: answer.done() or deployment.rows("SELECT 1 FROM stageflow_commands"))
            client.control(run_id, "delay", delay=0)  # so the worker has seen the answer too
            hold.unlink()
        assert answer.result().status_code == 200
        assert client.settled(run_id)["vars"] == {"t": "kept"}


def test_a_question_is_closed_if_its_branch_is_given_up_before_it_asks_again(tmp_path, sqlite_url):
    with Deployment(tmp_path, sqlite_url, worker__GRACE_SECONDS=0.1) as deployment:
        deployment.serve()
        client, (gate, open_gate) = deployment.client(), deployment.gate()
        handler = {"error_equals": ["*"], "next": "again"}
        graph = chain({"type": "try", "body": "both", "except": [handler]})
        graph["nodes"] += [
            {"id": "both", "type": "parallel", "branches": ["ask", "work"]},
            {"id": "ask", **stage("Ask")},
            {"id": "work", **spend(gate=gate, fail=True)},
            {"id": "again", **stage("Ask", {"text": "t"})},
        ]
        run_id = client.start(graph)
        eventually(lambda: client.state(run_id)["requests"])
        deployment.server.end()
        (hold := tmp_path / f"hold-{run_id}").touch()
        open_gate()
        deployment.serve()
        assert client.until(run_id, node="again")["requests"] == []
        hold.unlink()
        eventually(lambda: client.state(run_id)["requests"])
        assert client.answer(run_id, "reply", {"text": "second"}).status_code == 200
        assert client.settled(run_id)["vars"] == {"t": "second"}


def test_a_postgres_restart_loses_nothing(tmp_path):
    with Cluster() as cluster, Deployment(tmp_path, cluster.url) as deployment:
        deployment.split()
        client = deployment.client("large")
        asked = client.run(chain(spend(reserve=1), wait()))["id"]
        graph = chain(*[spend(reserve=10, charge=3, seconds=0.1)] * 5)
        ids = [client.start(graph) for _ in range(18)]
        stream = client.follow(ids[-1])
        eventually(lambda: len(deployment.trace("end", *ids)) > 20)
        cluster.stop()
        refusal = client.ok("GET", "/api/runs", 503)
        assert refusal["error"] == "the database cannot be reached"
        client.ok("GET", "/healthz", 503)
        cluster.start()

        eventually(lambda: client.get("/healthz").is_success)
        assert client.answer(asked, "approval", {"ok": True}).status_code == 200
        assert list(stream) == client.events(ids[-1])
        assert_whole(deployment, client, [asked, *ids])
        assert list(deployment.starts(*ids).values()) == [1] * 90
        assert client.usage()["tokens"]["spent"] == 90 * 3 + 1


def test_a_full_postgres_disk_loses_nothing(tmp_path, postgres_url):
    with Deployment(tmp_path, postgres_url) as deployment:
        server = deployment.serve()
        client, (gate, open_gate) = deployment.client("large"), deployment.gate()
        ids = [client.start(chain(spend(reserve=5, gate=gate), spend(reserve=1))) for _ in range(8)]
        eventually(lambda: len(deployment.starts(*ids)) == 6)
        with full_postgres_disk(postgres_url):
            open_gate()
            eventually(lambda: len(deployment.trace("end", *ids)) == 6)
            client.ok("POST", "/api/run", 503, json={"pipeline": chain()})
            assert "No space left on device" in server.output
            assert {client.state(run_id)["status"] for run_id in ids} == {"running"}
            assert len(deployment.starts(*ids)) == 6  # no stage starts that could not be billed
        assert_whole(deployment, client, ids)
        assert list(deployment.starts(*ids).values()) == [1] * 16
        assert len(client.ok("GET", "/api/runs")["runs"]) == 8


def test_a_run_that_kills_its_workers_is_failed_and_billed(tmp_path, sqlite_url):
    tuning = {"liveness__SILENCE_SECONDS": 2, "endings__MAX_STRIKES": 1}
    with Deployment(tmp_path, sqlite_url, **tuning) as deployment:
        deployment.split(workers=0)
        client = deployment.client("large")
        run_id = client.start(chain({"type": "stage", "stage": "Crash"}))
        for _ in range(2):
            assert deployment.launch("worker").child.wait(60) == 9
        deployment.launch("worker")
        state = client.settled(run_id)
        assert state["status"] == "failed" and "died" in state["error"]
        assert deployment.billed(run_id)["tokens"] == state["meters"]["tokens"] == 2
        assert client.usage()["tokens"]["held"] == 0


def test_ended_runs_are_deleted_in_time_and_the_ledger_is_kept(tmp_path, database_url):
    with Deployment(
        tmp_path, database_url, "retention_days = 0", timers__SWEEP_SECONDS=0.1
    ) as deployment:
        deployment.serve()
        client = deployment.client("monthly")
        waiting = client.run(chain(wait()))["id"]
        graph = chain(spend(reserve=60), spend(fail=True))
        ended = client.start(graph, vars={"long": "x" * 500})
        eventually(lambda: client.get(f"/api/run/{ended}").status_code == 404)

        def tables_that_name_it():
            return [table for table, rows in deployment.every_row().items() if ended in str(rows)]

        eventually(lambda: tables_that_name_it() == ["stageflow_ledger"])
        assert client.usage()["tokens"]["spent"] == 60
        assert client.state(waiting)["status"] == "waiting"
