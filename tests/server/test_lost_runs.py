"""What could lose a run or hold it for ever: a deploy, a damaged row, a neighbour's crash."""

import resource
import time

import pytest

from stageflow.server.db import pages
from stageflow.server.db.ledger import LedgerEntry
from stageflow.server.db.runs import Brief, RunRecord, State
from tests.server.deployment import Deployment, counters, eventually
from tests.server.graphs import chain, spend, stage, wait
from tests.support.database_faults import locked


def test_a_run_waits_for_a_worker_that_has_its_stage(tmp_path, sqlite_url):
    with Deployment(tmp_path, sqlite_url, endings__LOOK_AGAIN_SECONDS=1.1) as deployment:
        (newer,) = deployment.split(workers=1)
        client = deployment.client()
        asked = client.run(chain(stage("Newer"), wait(), stage("Newer")))["id"]
        handed_over = client.start(chain(spend(), spend(), stage("Newer")), breakpoints=["n2"])
        client.until(handed_over, waiting=True)
        newer.end()
        client.control(handed_over, "breakpoints")
        client.control(handed_over, "resume")
        (older := tmp_path / "older").touch()
        deployment.launch("worker").ready()
        client.answer(asked, "approval", {"ok": True})
        ids = [asked, handed_over, client.start(chain(stage("Newer")))]
        tried = "SELECT id FROM stageflow_tenant_runs WHERE stretch > 2"
        eventually(lambda: len(deployment.rows(tried)) == 3)
        assert client.run(chain(spend()))["outcome"] == "completed"

        older.unlink()
        deployment.launch("worker")
        states = [client.settled(run_id) for run_id in ids]
        assert [state["outcome"] for state in states] == ["completed"] * 3
        bills = [(state["meters"]["tokens"], state["meters"]["steps"]) for state in states]
        assert bills == [(10, 5), (5, 5), (5, 3)]
        assert not [e for i in ids for e in client.events(i) if "failed" in e["type"]]


def test_a_run_whose_stage_no_worker_gets_fails_and_can_be_retried(tmp_path, sqlite_url):
    with Deployment(tmp_path, sqlite_url, endings__MISSING_STAGE_SECONDS=0) as deployment:
        (newer,) = deployment.split(workers=1)
        client = deployment.client()
        asked = client.run(chain(stage("Newer"), wait(), stage("Newer")))["id"]
        newer.end()
        (older := tmp_path / "older").touch()
        worker = deployment.launch("worker").ready()
        client.answer(asked, "approval", {"ok": True})
        ids = [asked, client.start(chain(stage("Newer")))]
        for state in map(client.settled, ids):
            assert state["can_retry"] and "'Newer'" in state["error"]
        worker.end()
        older.unlink()
        deployment.launch("worker")
        for run_id in ids:
            client.control(run_id, "retry")
            assert client.settled(run_id)["outcome"] == "completed"
        assert deployment.starts(*ids).total() == 3


def test_a_run_does_not_wait_for_a_stage_that_it_has_passed(tmp_path, sqlite_url):
    with Deployment(tmp_path, sqlite_url) as deployment:
        (newer,) = deployment.split(workers=1)
        client, (mended, mend) = deployment.client(), deployment.gate()
        small = deployment.client(limits={"counters": {"tokens": 6}})
        failed = client.run(chain(stage("Newer"), spend(fail=True, mended=mended)))["id"]
        limited = small.run(chain(stage("Newer"), spend(reserve=2)))["id"]
        handed_over = client.start(chain(stage("Newer"), spend()), breakpoints=["n2"])
        client.until(handed_over, waiting=True)
        newer.end()
        (tmp_path / "older").touch()
        mend()
        deployment.change_plan(small)
        client.control(failed, "retry")
        client.control(handed_over, "breakpoints")
        client.control(handed_over, "resume")
        eventually(lambda: small.state(limited)["can_continue"])
        small.control(limited, "continue")
        deployment.launch("worker")
        for owner, run_id in ((client, failed), (client, handed_over), (small, limited)):
            assert owner.settled(run_id)["outcome"] == "completed"


def test_a_stages_own_registry_error_is_not_taken_for_a_deploy(one_process):
    state = one_process.client().run(chain(stage("LookUp")))
    assert "Unheard" in state["error"] and state["meters"]["tokens"] == 1


DAMAGE = {
    "checksum": ("UPDATE stageflow_entries SET checksum = 1 WHERE run_id = '{}'", "damaged"),
    "no journal": ("DELETE FROM stageflow_entries WHERE run_id = '{}'", "no run"),
    "graph": ("UPDATE stageflow_sources SET pipeline = '[' WHERE run_id = '{}'", "Error"),
    "state": ("UPDATE stageflow_tenant_runs SET state = '[' WHERE id = '{}'", "damaged"),
    "a newer version's state": (
        """UPDATE stageflow_tenant_runs SET state = '{{"mode": "warp"}}' WHERE id = '{}'""",
        "damaged",
    ),
}


@pytest.mark.parametrize("what", DAMAGE)
def test_a_damaged_row_fails_its_own_run_and_no_other(server, what):
    client, (change, complaint) = server.client("single"), DAMAGE[what]
    graph = chain(spend(reserve=1), wait(timeout=3600, on_timeout="end"))
    damaged, stopped, whole = (client.run(graph)["id"] for _ in range(3))
    for run_id in (damaged, stopped):
        server.change(change.format(run_id))
    assert client.control(stopped, "stop")["status"] == "stopped"
    server.change(f"UPDATE stageflow_tenant_runs SET deadline = 1 WHERE id = '{damaged}'")
    state = client.until(damaged, status="failed")
    assert complaint in state["error"] and not state["can_retry"]
    assert client.answer(whole, "approval", {"ok": True}).status_code == 200
    assert client.settled(whole)["outcome"] == "completed"
    assert client.usage()["tokens"]["spent"] == 3
    client.ok("GET", "/healthz")


@pytest.mark.parametrize("what", ["checksum", "no journal"])
def test_an_answer_to_a_damaged_run_is_not_taken_for_an_outage(server, client, what):
    run_id = client.run(chain(wait()))["id"]
    server.change(DAMAGE[what][0].format(run_id))
    assert client.answer(run_id, "approval", {"ok": True}).status_code == 200
    assert DAMAGE[what][1] in client.until(run_id, status="failed")["error"]


def test_a_damaged_command_does_not_hold_up_its_tenants_line(server):
    client, (gate, open_gate) = server.client("single"), server.gate()
    asked = client.run(chain(wait()))["id"]
    first = client.start(chain(spend(gate=gate)))
    eventually(lambda: server.starts(first))
    client.answer(asked, "approval", {"ok": True})
    server.change(f"UPDATE stageflow_commands SET body = '[' WHERE run_id = '{asked}'")
    last = client.start(chain())
    open_gate()
    assert [client.settled(i)["outcome"] for i in (first, last)] == ["completed"] * 2
    assert len(client.settled(asked)["requests"]) == 1  # it asks again


def test_health_tells_of_a_loop_that_keeps_failing_and_the_loop_comes_back(tmp_path, sqlite_url):
    with Deployment(tmp_path, sqlite_url) as deployment:
        deployment.serve()
        client = deployment.client()
        run_id = client.run(chain(wait(timeout=3600, on_timeout="end")))["id"]
        deadline = f"UPDATE stageflow_tenant_runs SET deadline = {{}} WHERE id = '{run_id}'"
        deployment.change(deadline.format("'soon'"))
        eventually(lambda: client.get("/healthz").status_code == 503)
        deployment.change(deadline.format(1))
        eventually(lambda: client.state(run_id)["due"] not in (1, None))
        eventually(lambda: client.get("/healthz").is_success)


def test_after_a_crash_only_the_culprit_fails(tmp_path, sqlite_url):
    tuning = {"liveness__SILENCE_SECONDS": 1.5, "endings__MAX_STRIKES": 2}
    with Deployment(tmp_path, sqlite_url, **tuning) as deployment:
        (worker,) = deployment.split(workers=1)
        quiet, (gate, open_gate) = deployment.client(), deployment.gate()
        bystanders = [quiet.start(chain(spend(reserve=1, gate=gate))) for _ in range(3)]
        eventually(lambda: len(deployment.starts(*bystanders)) == 3)
        hostile = deployment.client()
        culprit = hostile.start(chain(stage("Crash")))
        for _ in range(3):
            assert worker.child.wait(60) == 9
            worker = deployment.launch("worker")
        assert "died" in hostile.settled(culprit)["error"]
        open_gate()
        for state in map(quiet.settled, bystanders):
            # The first death found it at work, and so may the one that showed who was to blame.
            assert state["outcome"] == "completed" and state["meters"]["tokens"] in (2, 3)
            assert deployment.billed(state["id"]) == pytest.approx(counters(state))


def test_sys_exit_in_a_task_of_a_stage_fails_only_its_run(client):
    state = client.run(chain(stage("Exit")))
    assert state["status"] == "failed" and "sys.exit(3)" in state["error"]
    assert client.run(chain())["outcome"] == "completed"


def test_a_full_sqlite_disk_loses_nothing_and_its_time_is_not_billed(tmp_path, sqlite_url):
    with Deployment(tmp_path, sqlite_url) as deployment:
        pid = deployment.serve().child.pid
        client, (gate, open_gate) = deployment.client("large"), deployment.gate()
        began = time.monotonic()
        ids = [client.start(chain(spend(reserve=5, gate=gate), spend(reserve=1))) for _ in range(3)]
        eventually(lambda: len(deployment.starts(*ids)) == 3)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (20_000, resource.RLIM_INFINITY))
        eventually(lambda: client.get("/healthz").status_code == 503)
        open_gate()
        eventually(lambda: len(deployment.trace("end", *ids)) == 3)
        client.ok("POST", "/api/run", 503, json={"pipeline": chain()})
        time.sleep(outage := 1)
        assert len(deployment.starts(*ids)) == 3
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)

        for state in map(client.settled, ids):
            assert (state["outcome"], state["meters"]["tokens"]) == ("completed", 6)
            assert state["meters"]["seconds"] < time.monotonic() - began - outage
            assert deployment.billed(state["id"]) == pytest.approx(counters(state))
        assert list(deployment.starts(*ids).values()) == [1] * 6
        eventually(lambda: client.get("/healthz").is_success)


def test_restoring_a_run_is_not_in_its_seconds(tmp_path, postgres_url):
    with Deployment(tmp_path, postgres_url) as deployment:
        deployment.serve()
        client = deployment.client()
        before = client.run(chain(wait(timeout=3600, on_timeout="end")))
        with locked(postgres_url):
            deployment.change("UPDATE stageflow_tenant_runs SET deadline = 1")
            client.until(before["id"], status="running", queued=False)
            time.sleep(1)
        after = client.until(before["id"], status="waiting")
        assert after["meters"]["seconds"] - before["meters"]["seconds"] < 0.5


def test_a_crashed_runs_meters_are_not_behind_what_its_pages_billed():
    run = RunRecord("run", "acme", "pro", State(billed={"steps": 2}), Brief(meters={"steps": 3}))
    steps = LedgerEntry("acme", "run", None, None, None, "steps", 40, True, 0)
    pages.catch_up(run, pages.Page("run", 1, 0, 0, {}, "", {}, [], [steps], 0))
    assert run.brief.meters == run.state.billed == {"steps": 42}
