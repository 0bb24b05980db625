"""A Postgres database that has other settings, or other users, than we would have chosen."""

from collections import Counter

import pytest
import sqlalchemy as sa

from tests.server.deployment import Deployment, at_once, eventually
from tests.server.graphs import chain, spend
from tests.support.database_faults import execute
from tests.support.forking import run_python

PAYMENT = """
import sys
from dbos import DBOS, SetWorkflowID

DBOS(config={"name": "shop", "system_database_url": sys.argv[1], "log_level": "ERROR"})

@DBOS.workflow()
def pay():
    print("paid")

DBOS.launch()
with SetWorkflowID("order-1"):
    pay()
DBOS.destroy()
"""


@pytest.mark.empty_database
def test_a_quota_holds_whatever_isolation_the_database_defaults_to(tmp_path, postgres_url):
    name = sa.make_url(postgres_url).database
    level = "SET default_transaction_isolation = 'repeatable read'"
    execute(postgres_url, f"ALTER DATABASE {name} {level}")
    with Deployment(tmp_path, postgres_url) as deployment:
        deployment.split()
        client = deployment.client("monthly")
        states = at_once(20, lambda _: client.run(chain(spend(reserve=100, seconds=0.2))))
        assert Counter(s["outcome"] for s in states) == {"completed": 7, "budget_exceeded": 13}
        assert client.usage()["tokens"]["spent"] == 700
        assert not any("serialize" in process.output for process in deployment.processes)


@pytest.mark.empty_database
def test_another_dbos_programs_history_is_left_alone(tmp_path, postgres_url):
    def shop():
        done = run_python("-c", PAYMENT, postgres_url)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def workflows():
        return [name for (name,) in deployment.rows("SELECT name FROM dbos.workflow_status")]

    assert shop() == "paid\n"
    sweeping = {"settings": "retention_days = 0", "timers__SWEEP_SECONDS": 0.1}
    with Deployment(tmp_path, postgres_url, **sweeping) as deployment:
        deployment.split(workers=1)
        client = deployment.client()
        run_id = client.start(chain())
        eventually(lambda: client.get(f"/api/run/{run_id}").status_code == 404)
        assert "stageflow.call" in workflows()
        deployment.change("UPDATE dbos.workflow_status SET created_at = 1, updated_at = 1")
        eventually(lambda: workflows() == ["pay"])
    assert shop() == ""


@pytest.mark.empty_database
def test_two_installations_in_one_database_each_run_their_own(tmp_path, postgres_url):
    def installation(name):
        url = sa.make_url(postgres_url).update_query_dict({"options": f"-csearch_path={name}"})
        return Deployment(tmp_path / name, url.render_as_string(hide_password=False))

    with sa.create_engine(
        postgres_url.replace("://", "+psycopg://"), poolclass=sa.NullPool
    ).begin() as db:
        db.exec_driver_sql("CREATE SCHEMA one; CREATE SCHEMA two")
    with installation("one") as one, installation("two") as two:
        one.split(workers=0)
        two.split(workers=1)
        first, second = one.client(tenant="acme"), two.client(tenant="acme")
        queued = first.start(chain(spend()))
        assert second.run(chain(spend()))["outcome"] == "completed"
        assert one.rows("SELECT DISTINCT status FROM one_dbos.workflow_status") == [("ENQUEUED",)]
        assert first.state(queued)["queued"]
        one.launch("worker")
        assert first.settled(queued)["outcome"] == "completed"
        assert (one.starts(queued).total(), two.starts(queued).total()) == (1, 0)
