"""The runs of a plan that is taken out of the configuration."""

from types import SimpleNamespace

import pytest

from stageflow.server import stalls
from stageflow.server.db import offers
from tests.server.deployment import Deployment, counters, eventually
from tests.server.graphs import chain, spend, wait

GONE = "PolicyViolationError: the run's plan 'large' is no longer offered"


def test_they_fail_with_the_reason_and_an_exact_bill(tmp_path, database_url):
    tuning = {"timers__ABSENCE_SECONDS": 2, "offers__RENEW_SECONDS": 0.1}
    with Deployment(tmp_path, database_url, liveness__SILENCE_SECONDS=2, **tuning) as deployment:
        deployment.serve()
        old, (gate, _) = deployment.client("large"), deployment.gate()
        asking = old.run(chain(wait()))["id"]
        timed = old.run(chain(wait(timeout=3600, on_timeout="end"), spend()))["id"]
        mover = deployment.client("large")
        moved = mover.run(chain(wait(timeout=3600, on_timeout="end")))["id"]
        mover = deployment.client("pro", mover.tenant)
        # The queue notes the end of a stretch a moment after the run does.
        eventually(lambda: deployment.is_at_rest())
        cut_off = old.start(chain(spend(reserve=3), spend(reserve=10, gate=gate)))
        eventually(lambda: len(deployment.starts(cut_off)) == 2)
        deployment.server.kill()
        deployment.serve("--no-worker")
        queued = old.start(chain(spend()))
        deployment.server.kill()
        deployment.change("UPDATE stageflow_tenant_runs SET deadline = 1 WHERE deadline > 0")

        deployment.remove_plan("large")
        deployment.serve()
        mover.until(moved, status="waiting", plan="pro")  # by its journal, it has an hour left
        failed = "SELECT 1 FROM stageflow_tenant_runs WHERE status = 'failed'"
        eventually(lambda: len(deployment.rows(failed)) == 3)
        client = deployment.client("pro", old.tenant)  # only now, or it would take `timed` along
        for run_id in (timed, cut_off, queued):
            state = client.until(run_id, status="failed", error=GONE, plan="large")
            assert client.events(run_id)[-1]["error"] == GONE
            assert deployment.billed(run_id) == pytest.approx(counters(state))
        assert deployment.starts(timed, cut_off, queued).total() == 2
        assert (client.usage()["tokens"]["spent"], client.usage()["tokens"]["held"]) == (13, 0)
        assert client.answer(asking, "approval", {"ok": True}).status_code == 200
        client.until(asking, outcome="completed", plan="pro")
        eventually(lambda: deployment.is_at_rest())
        assert "Traceback" not in deployment.server.output


def test_a_plan_is_gone_only_after_an_unbroken_watch_in_which_nobody_renews_it(monkeypatch):
    monkeypatch.setattr(stalls, "time", clock := SimpleNamespace(monotonic=lambda: 0))
    watch = stalls.StallDetector(60)

    def gone_at(moment):
        clock.monotonic = lambda: moment
        return watch.stalled({"renewed": moment // 30, "removed": "same"})

    assert [gone_at(moment) for moment in (0, 30, 60, 61)] == [[], [], [], ["removed"]]
    assert gone_at(200) == []  # the database was away, so nobody could renew anything


def test_a_server_that_runs_nothing_renews_its_plans(tmp_path, sqlite_url):
    with Deployment(tmp_path, sqlite_url, offers__RENEW_SECONDS=0.1) as deployment:
        deployment.serve("--no-worker")
        first = deployment.records.database.read(offers.marks)
        eventually(lambda: deployment.records.database.read(offers.marks)["pro"] != first["pro"])
