"""Several processes behind one port."""

import re
import signal
import time
from contextlib import ExitStack

import psutil
import pytest

from tests.server.deployment import Client, Deployment, RawConnection, at_once, eventually
from tests.server.graphs import chain, spend, stage

ALWAYS_BUSY = """
from stageflow.server import spares
spares.BUSY_SHARE, spares.FEW_CONNECTIONS = -1, 1
"""
WEDGE = """
import time
from stageflow import BaseStage, register_stage

spares.ENDING_SECONDS, spares.STUCK_SECONDS = 0.1, 0.5

@register_stage("Wedge")
class Wedge(BaseStage):
    async def run(self):
        open("wedged", "w").close()
        time.sleep(200)
"""
SLOW_THE_SECOND_TIME = """
import os, time
if os.path.exists("once"):
    open("twice", "w").close()
    time.sleep(200)
open("once", "w").close()
"""


class Busy:
    """A server of two processes, with a caller whose connection is in each."""

    def __init__(self, deployment, plan="pro", more=""):
        with (deployment.folder / "tuning.py").open("a") as tuning:
            tuning.write(ALWAYS_BUSY + more)
        self.deployment, self.first = deployment, deployment.serve("--processes", "2")
        (self.spare,) = psutil.Process(self.first.child.pid).children()
        self.callers = [deployment.client(plan, tenant="acme") for _ in range(4)]
        eventually(lambda: len({self.process_of(caller) for caller in self.callers}) == 2)
        self.here, self.there = (
            next(caller for caller in self.callers if self.process_of(caller) == pid)
            for pid in (self.first.child.pid, self.spare.pid)
        )

    def process_of(self, caller):
        started = caller.ok("POST", "/api/run", 201, json={"pipeline": chain(spend()), "wait": 60})
        return self.deployment.trace("start", started["id"])[0][3]

    def processes_of_new_callers(self):
        with ExitStack() as stack:
            late = [stack.enter_context(Client(self.first.url, self.here.token)) for _ in range(6)]
            return set(map(self.process_of, late))

    def has_spare_ended(self):
        try:
            return self.spare.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True


@pytest.fixture
def on_sqlite(tmp_path):
    with Deployment(tmp_path, f"sqlite:///{tmp_path}/stageflow.db") as deployment:
        yield deployment


def test_a_quiet_server_is_one_process_whose_spare_ends_with_it(on_sqlite):
    first = on_sqlite.serve("--processes", "3")
    spares = psutil.Process(first.child.pid).children()
    assert on_sqlite.client().run(chain(spend()))["outcome"] == "completed"
    assert (len(spares), len(on_sqlite.rows("SELECT id FROM stageflow_workers"))) == (2, 1)
    assert first.end() == 0
    assert not any(spare.is_running() for spare in spares)


def test_busy_processes_share_one_quota_and_one_set_of_metrics(deployment):
    busy = Busy(deployment, "monthly")
    body = {"pipeline": chain(*[spend(reserve=10, charge=10)] * 5), "wait": 60}

    def spend_all(place):
        return [busy.callers[place].post("/api/run", json=body).json() for _ in range(5)]

    states = [answer["state"] for answers in at_once(4, spend_all) for answer in answers]
    assert sum(state["meters"].get("tokens", 0) for state in states) == 700
    assert busy.here.usage()["tokens"]["spent"] == 700

    operator = {"Authorization": f"Bearer {deployment.operator().token}"}

    def refusals(caller):
        return re.findall(r'status="404"} (\d+)', caller.get("/metrics", headers=operator).text)

    for caller in (busy.here, busy.there):
        assert caller.get("/api/run/none").status_code == 404
    eventually(lambda: refusals(busy.here) == refusals(busy.there) == ["2"])


def test_a_change_made_in_one_process_binds_the_next_request_in_the_other(on_sqlite):
    busy = Busy(on_sqlite)
    operator = {"Authorization": f"Bearer {on_sqlite.operator().token}"}
    for plan in ("single", "large", "pro") * 3:
        busy.there.ok("PUT", "/api/admin/tenants/acme", json={"plan": plan}, headers=operator)
        assert busy.here.run(chain(spend()))["plan"] == plan


def test_a_connection_moves_between_requests_and_loses_none(on_sqlite):
    busy = Busy(on_sqlite)
    request = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with ExitStack() as stack:
        connections = [stack.enter_context(RawConnection(busy.first.url)) for _ in range(8)]
        for connection in connections:
            connection.sendall(request * 2 + request[:20])
        for connection in connections:
            assert _answers(connection, 2) == 2
        for connection in connections:
            connection.sendall(request[20:])
            assert _answers(connection, 1) == 1


def _answers(connection, count):
    read = b""
    while read.count(b'"ok"') < count and (piece := connection.recv(4096)):
        read += piece
    return read.count(b"200 OK")


def test_the_server_goes_on_when_a_spare_is_killed(on_sqlite):
    busy = Busy(on_sqlite)
    busy.spare.kill()
    eventually(lambda: f"process {busy.spare.pid} has ended" in busy.first.output)
    assert busy.processes_of_new_callers() == {busy.first.child.pid}
    assert busy.first.end() == 0


def test_a_spare_that_is_ending_is_passed_nothing_and_finishes_its_stage(on_sqlite):
    busy = Busy(on_sqlite)
    gate, open_gate = on_sqlite.gate()
    run = busy.there.start(chain(spend(gate=gate)))
    eventually(lambda: on_sqlite.starts(run))
    busy.spare.terminate()
    eventually(lambda: f"process {busy.spare.pid} has ended" in busy.first.output)
    assert busy.processes_of_new_callers() == {busy.first.child.pid}
    open_gate()
    assert busy.here.settled(run)["outcome"] == "completed"
    assert on_sqlite.starts(run).total() == 1


def test_a_stuck_spare_is_passed_nothing_is_unhealthy_and_is_killed_at_the_end(on_sqlite):
    busy = Busy(on_sqlite, more=WEDGE)
    gate, open_gate = on_sqlite.gate()
    busy.there.start(chain(spend(gate=gate), stage("Wedge")))
    open_gate()
    eventually((on_sqlite.folder / "wedged").exists)
    eventually(lambda: busy.here.get("/healthz").status_code == 503)
    assert busy.processes_of_new_callers() == {busy.first.child.pid}
    assert busy.first.end() == 0
    assert not busy.spare.is_running()


def test_a_stopped_spare_ends_in_order(on_sqlite):
    busy = Busy(on_sqlite)
    busy.spare.suspend()
    assert busy.first.end() == 0
    assert "killed" not in busy.first.output and not busy.spare.is_running()


def test_the_end_does_not_wait_for_a_spare_to_load_the_stages(on_sqlite):
    with (on_sqlite.folder / "tuning.py").open("a") as tuning:
        tuning.write(ALWAYS_BUSY + SLOW_THE_SECOND_TIME)
    first = on_sqlite.serve("--processes", "2")
    for _ in range(2):
        on_sqlite.client().ok("GET", "/healthz")
    eventually((on_sqlite.folder / "twice").exists)
    assert first.end() == 0
    assert "killed" not in first.output


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_spare_hands_its_runs_over_when_the_first_process_ends(on_sqlite, number):
    busy = Busy(on_sqlite)
    gate, open_gate = on_sqlite.gate()
    run = busy.there.start(chain(spend(reserve=9, charge=1, gate=gate), spend(reserve=9, charge=1)))
    eventually(lambda: on_sqlite.starts(run))
    busy.first.child.send_signal(number)
    open_gate()
    busy.first.child.wait(60)
    eventually(busy.has_spare_ended)
    assert "Traceback" not in busy.first.output

    on_sqlite.serve()
    state = on_sqlite.client(tenant="acme").settled(run)
    assert (state["outcome"], on_sqlite.billed(run)["tokens"]) == ("completed", 2)
    assert set(on_sqlite.starts(run).values()) == {1}


def test_a_second_ctrl_c_cuts_no_stage_off(on_sqlite):
    busy = Busy(on_sqlite)
    gate, open_gate = on_sqlite.gate()
    graph = chain(spend(reserve=9, charge=1, gate=gate))
    runs = [caller.start(graph) for caller in (busy.here, busy.there)]
    eventually(lambda: len(on_sqlite.starts(*runs)) == 2)
    for _ in range(2):
        busy.first.child.send_signal(signal.SIGINT)
        busy.spare.send_signal(signal.SIGINT)
        time.sleep(0.02)
    time.sleep(0.3)
    open_gate()
    assert busy.first.child.wait(60) == 0
    assert [on_sqlite.billed(run).get("tokens") for run in runs] == [1, 1]
    assert "Traceback" not in busy.first.output
