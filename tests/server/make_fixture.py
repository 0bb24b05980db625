"""Writes `fixtures/server-VERSION.sql.gz`: `python -m tests.server.make_fixture`.

Run it once for each release that changes the tables, the records or the queue. The files of earlier
releases stay as they are, and `test_fixtures.py` serves them all.
"""

import gzip
import socket
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from stageflow.version import __version__
from tests.server.deployment import Deployment, eventually
from tests.server.graphs import chain, put, spend, wait

FIXTURES = Path(__file__).with_name("fixtures")
TENANT = "acme"
TEXT = "Ж" * 300
GATE = "gate"
SAVED = chain(spend(reserve=10, charge=7), put("copy", "vars.text"), artifacts=["copy"])


def load(name, folder):
    """Make a database in `folder` from a fixture, and return its URL."""
    with closing(sqlite3.connect(folder / "stageflow.db")) as database:
        script = gzip.decompress((FIXTURES / name).read_bytes()).decode()
        database.executescript(f"PRAGMA synchronous = OFF; {script}")
    return f"sqlite:///{folder}/stageflow.db"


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
    basic.settled(start(basic, "short", pipeline=chain(spend(reserve=60), spend(reserve=60))))
    crashed = start(large, "crashed", pipeline=chain(spend(reserve=3), spend(reserve=2, gate=GATE)))
    eventually(lambda: len(deployment.starts(crashed)) == 2)
    server.kill()
    deployment.serve("--no-worker")
    start(pro, "queued", pipeline=chain(spend(reserve=1)))


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        path = Path(folder, "stageflow.db")
        with Deployment(Path(folder), f"sqlite:///{path}") as deployment:
            fill(deployment)
        with closing(sqlite3.connect(path)) as database:
            # A worker's id starts with the name of its machine.
            script = "\n".join(database.iterdump()).replace(f"'{socket.gethostname()}-", "'host-")
    FIXTURES.mkdir(exist_ok=True)
    with (FIXTURES / f"server-{__version__}.sql.gz").open("xb") as file:
        file.write(gzip.compress(script.encode(), mtime=0))
