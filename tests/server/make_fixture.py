"""Writes a database of each kind to `fixtures/`: `python -m tests.server.make_fixture`.

Run it once for each release that changes the tables, the records or the queue. The files of earlier
releases stay as they are, and `test_fixtures.py` serves them all.
"""

import gzip
import re
import socket
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg

from stageflow.version import __version__
from tests.server.deployment import Deployment, eventually
from tests.server.graphs import chain, put, spend, wait
from tests.support.postgres import new_database

FIXTURES = Path(__file__).with_name("fixtures")
TENANT = "acme"
TEXT = "Ж" * 300
GATE = "gate"
SAVED = chain(spend(reserve=10, charge=7), put("copy", "vars.text"), artifacts=["copy"])


@contextmanager
def loaded(name, folder):
    """The URL of a database made from a fixture. SQLite's is in `folder`."""
    script = gzip.decompress((FIXTURES / name).read_bytes()).decode()
    if "postgres" in name:
        with new_database() as url:
            with psycopg.connect(url) as database:
                database.execute(script)
            yield url
    else:
        with closing(sqlite3.connect(folder / "stageflow.db")) as database:
            database.executescript(f"PRAGMA synchronous = OFF; {script}")
        yield f"sqlite:///{folder}/stageflow.db"


def start(client, key, **body):
    """Start a run under an idempotency key, by which a test can find it again."""
    return client.ok("POST", "/api/run", 201, json=body, headers={"Idempotency-Key": key})["id"]


def start_done(client):
    return start(client, "done", name="saved", vars={"text": TEXT})


def fill(deployment):
    server = deployment.serve()
    pro, basic, large = (deployment.client(plan, TENANT) for plan in ("pro", "basic", "large"))
    pro.put("/api/pipelines/saved", json={"pipeline": SAVED}).raise_for_status()
    pro.settled(start_done(pro))
    asking = chain(spend(reserve=5), wait(), artifacts=["approved"])
    pro.settled(start(pro, "waiting", pipeline=asking))
    answered = pro.settled(start(pro, "answered", pipeline=asking))["id"]
    basic.settled(start(basic, "short", pipeline=chain(spend(reserve=60), spend(reserve=60))))
    thrifty = deployment.client("monthly", "thrifty")
    thrifty.settled(start(thrifty, "month", pipeline=chain(spend(reserve=400), spend(reserve=400))))
    crashed = start(large, "crashed", pipeline=chain(spend(reserve=3), spend(reserve=2, gate=GATE)))
    eventually(lambda: len(deployment.starts(crashed)) == 2)
    server.kill()
    deployment.serve("--no-worker")
    start(pro, "queued", pipeline=chain(spend(reserve=1)))
    pro.answer(answered, "approval", {"ok": TEXT}).raise_for_status()


def filled(url):
    with TemporaryDirectory() as folder, Deployment(Path(folder), url) as deployment:
        fill(deployment)
    return url


def sqlite_script():
    with TemporaryDirectory() as folder:
        filled(f"sqlite:///{folder}/stageflow.db")
        with closing(sqlite3.connect(f"{folder}/stageflow.db")) as database:
            return "\n".join(database.iterdump())


def postgres_script():
    with new_database() as url:
        dump = ["pg_dump", "--inserts", "--no-owner", filled(url)]
        script = subprocess.check_output(dump, encoding="utf-8")
    return re.sub(r"(?m)^\\(un)?restrict .*", "", script)  # these are for psql


if __name__ == "__main__":
    for kind, script in (("", sqlite_script()), ("-postgres", postgres_script())):
        # A worker's id starts with the name of its machine.
        anonymous = script.replace(f"'{socket.gethostname()}-", "'host-")
        with (FIXTURES / f"server-{__version__}{kind}.sql.gz").open("xb") as file:
            file.write(gzip.compress(anonymous.encode(), mtime=0))
