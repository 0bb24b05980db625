"""Real `stageflow serve` and `stageflow worker` processes on one database, and their clients."""

import json
import os
import re
import shutil
import signal
import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal
from functools import partial
from pathlib import Path
from uuid import uuid4

import httpx
import sqlalchemy as sa

from stageflow.server.db import tenants, tokens
from stageflow.server.db.changes import Changes
from stageflow.server.db.database import Records
from stageflow.server.db.ledger import LedgerEntry
from tests.support.forking import Fork, run_python

CANARY = "canary-7f3a9c1e5b"
PATIENCE = 90
JANUARY_2020 = 1_578_000_000
_PLAIN = {"trust_env": False, "verify": False}  # loading certificates takes 20 ms for each client


def eventually(probe, seconds=PATIENCE):
    """The first true thing that `probe` returns."""
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, f"still {found!r} after {seconds} s"
        time.sleep(0.02)
    return found


def at_once(count, call):
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(call, range(count)))


class Process:
    def __init__(self, folder: Path, *words: str):
        self.log = folder / f"{uuid4().hex}.log"
        with Path(os.devnull).open() as nothing, self.log.open("a") as log:
            place = {"cwd": folder, "env": {**os.environ, "CANARY": CANARY}}
            streams = {"stdin": nothing, "stdout": log, "stderr": log}
            self.child = Fork("-m", "stageflow", *words, **place, **streams)

    def ready(self):
        eventually(lambda: "Database:" in self.output or not self.is_alive)
        assert self.is_alive, self.output
        return self

    @property
    def is_alive(self):
        return self.child.poll() is None

    @property
    def output(self):
        return self.log.read_text()

    @property
    def url(self):
        return re.search(r"http://\S+", self.output)[0]

    def megabytes(self, key):
        status = Path(f"/proc/{self.child.pid}/status").read_text()
        return int(re.search(rf"{key}:\s*(\d+)", status)[1]) / 1000

    def reset_peak(self):
        """Returns its size in megabytes, which is its peak from now on."""
        Path(f"/proc/{self.child.pid}/clear_refs").write_text("5")
        return self.megabytes("VmRSS")

    def end(self, number=signal.SIGTERM):
        self.child.send_signal(number)
        return self.child.wait(PATIENCE)

    def kill(self):
        self.end(signal.SIGKILL)


class Deployment:
    """`settings` and `plans` add to the configuration; `tuning` shortens the server's timings."""

    def __init__(self, folder: Path, database: str, settings="", plans="", **tuning: float):
        self.folder = folder
        shutil.copytree(Path(__file__).with_name("host"), folder, dirs_exist_ok=True)
        config = folder / "stageflow.toml"
        config.write_text(
            f"database = {json.dumps(database)}\n{settings}\n{config.read_text()}{plans}"
        )
        lines = ["from stageflow.server.db import events, offers, pipelines"]
        lines += ["from stageflow.server.worker import endings, quota, segment, timers"]
        lines += ["from stageflow.server import liveness"]
        lines += ["from stageflow.server.worker import worker"]
        lines += ["from stageflow.server.api import bodies, connections"]
        if "[notify]" in plans:
            lines += ["from stageflow.server.worker import notifier"]
        lines += [f"{name.replace('__', '.', 1)} = {value}" for name, value in tuning.items()]
        (folder / "tuning.py").write_text("\n".join(lines))
        self.records = Records(database)
        self.processes: list[Process] = []
        self._clients: list[Client] = []

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        for process in self.processes:
            process.kill()
        for client in self._clients:
            client.close()
        self.records.close()
        for process in self.processes if failure else ():
            print(process.output)

    def remove_plan(self, name):
        """Processes that start from now on do not have it."""
        config = self.folder / "stageflow.toml"
        config.write_text(config.read_text().replace(f"[plans.{name}]", f"[plans.not-{name}]"))

    def launch(self, *words):
        self.processes.append(Process(self.folder, *words))
        return self.processes[-1]

    def serve(self, *words):
        """Start a server of one process, on the port of the one before if there was one."""
        port = self.server.url.rpartition(":")[2] if hasattr(self, "server") else "0"
        self.server = self.launch("serve", "--port", port, "--processes", "1", *words).ready()
        return self.server

    def split(self, workers=2):
        """Start a server that runs nothing itself, and the workers that do."""
        started = [self.launch("worker") for _ in range(workers)]
        self.serve("--no-worker")
        return [worker.ready() for worker in started]

    def client(self, plan="pro", tenant=None, role="author", **overrides):
        """A caller with a token, of a new tenant, or of a named one that moves to `plan`."""
        tenant = tenant or f"tenant-{uuid4().hex[:8]}"

        def enrol(connection):
            tenants.next_revision(connection)
            row = tenants.read(connection, tenant) or tenants.TenantRow(tenant, plan)
            row.plan, row.overrides = plan, overrides or row.overrides
            tenants.store(connection, row)
            return tokens.create(connection, tenant, role)[1]

        self._clients.append(Client(self.server.url, self.records.database.write(enrol), tenant))
        return self._clients[-1]

    def change_plan(self, client, **overrides):
        url = f"/api/admin/tenants/{client.tenant}"
        self.operator().ok("PUT", url, json={"overrides": overrides})

    def operator(self):
        _, token = self.records.database.write(partial(tokens.create, tenant=None, role="operator"))
        self._clients.append(Client(self.server.url, token))
        return self._clients[-1]

    def command(self, *words):
        return run_python("-m", "stageflow", *words, cwd=self.folder)

    def rows(self, query, **values):
        return self.records.database.read(lambda c: c.execute(sa.text(query), values).all())

    def change(self, statement):
        self.records.database.write(lambda connection: connection.execute(sa.text(statement)))

    def bill(self, tenant, moment, meter, amount, price=None, pipeline=None):
        """Add a row to the ledger, as a run at another time would have."""
        cost = price and str(Decimal(price) * amount)
        entry = LedgerEntry(
            tenant, "run", pipeline, None, None, meter, amount, True, moment, price, cost
        )

        def work(connection):
            changes = Changes(connection, [tenant])
            changes.bill.add([entry])
            changes.write()

        self.records.database.write(work)

    def is_at_rest(self):
        """Whether no run is counted as at work, and nothing is held or left to post."""
        busy = "working > 0 OR queued > 0 OR leases != '{}' OR held != '{}'"
        return not self.rows(f"SELECT 1 FROM stageflow_loads WHERE {busy}")

    def every_row(self):
        """The whole database, the queue's tables too."""

        def read(connection):
            tables = sa.MetaData()
            for schema in {None, "dbos"} if connection.dialect.name == "postgresql" else {None}:
                tables.reflect(connection, schema)
            return {n: connection.execute(t.select()).all() for n, t in tables.tables.items()}

        return self.records.database.read(read)

    def billed(self, run_id):
        """A run's rows in the ledger, added up."""
        query = "SELECT meter, sum(amount) FROM stageflow_ledger WHERE run_id = :id GROUP BY meter"
        return {meter: amount for meter, amount in self.rows(query, id=run_id) if amount}

    def trace(self, what, *run_ids):
        """`[run, idempotency key, what, pid]` for each start or end of a `Spend` stage."""
        file = self.folder / "trace"
        lines = file.read_text().split("\n")[:-1] if file.exists() else []
        return [line for line in map(json.loads, lines) if line[2] == what and line[0] in run_ids]

    def starts(self, *run_ids):
        return Counter(line[1] for line in self.trace("start", *run_ids))

    def gate(self):
        """The name of a gate for `Spend`, and a function that opens it."""
        name = f"gate-{uuid4().hex}"
        return name, (self.folder / name).touch


class RawConnection(socket.socket):
    """For what an HTTP client would not do. It takes in little until it is read."""

    def __init__(self, url):
        super().__init__()
        self.settimeout(PATIENCE)
        self.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        self.connect((httpx.URL(url).host, httpx.URL(url).port))

    def peek(self, size):
        return self.recv(size, socket.MSG_PEEK)

    def read_to_end(self):
        """Until the server closes it, or ends an answer that came in chunks."""
        read = bytearray()
        with suppress(ConnectionError):
            while not read.endswith(b"\r\n0\r\n\r\n") and (piece := self.recv(65_536)):
                read += piece
        return bytes(read)


class Client(httpx.Client):
    def __init__(self, url, token=None, tenant=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        super().__init__(base_url=url, headers=headers, timeout=PATIENCE, **_PLAIN)
        self.token, self.tenant = token, tenant

    def ok(self, method, path, status=200, **options):
        response = self.request(method, path, **options)
        assert response.status_code == status, response.text
        return strict_json(response.text)

    def unread(self, method, path, body=b"", size=None):
        """A connection that has asked. With `size`, the body that it announces is still to send."""
        connection = RawConnection(self.base_url)
        head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: {self.token}\r\n"
        connection.sendall(f"{head}Content-Length: {size or len(body)}\r\n\r\n".encode() + body)
        return connection

    def start(self, pipeline, **body):
        return self.ok("POST", "/api/run", 201, json={"pipeline": pipeline, **body})["id"]

    def state(self, run_id):
        return self.ok("GET", f"/api/run/{run_id}")

    def until(self, run_id, **expected):
        """The run's state, once it has these values."""
        seen = {}

        def matches():
            seen.update(self.state(run_id))
            return all(seen[key] == value for key, value in expected.items())

        try:
            eventually(matches)
        except AssertionError:
            raise AssertionError(f"expected {expected}, and the state is {seen}") from None
        return seen

    def settled(self, run_id):
        """The run's state, once it has ended or waits."""
        return eventually(lambda: (s := self.state(run_id))["status"] != "running" and s)

    def run(self, pipeline, **body):
        return self.settled(self.start(pipeline, **body))

    def control(self, run_id, action, **body):
        return self.ok("POST", f"/api/run/{run_id}/control", json={"action": action, **body})

    def answer(self, run_id, kind, payload, **body):
        body = {"type": kind, "payload": payload, **body}
        return self.post(f"/api/run/{run_id}/input", json=body)

    def follow(self, run_id, headers=None, **query):
        with self.stream("GET", f"/api/run/{run_id}/events", params=query, headers=headers) as sse:
            assert sse.status_code == 200
            for line in sse.iter_lines():
                if line.startswith("id: "):
                    index = int(line[4:])
                elif line.startswith("data: "):
                    event = strict_json(line[6:])
                    assert event["index"] == index
                    yield event

    def events(self, run_id, **query):
        return list(self.follow(run_id, **query))

    def usage(self):
        return {line["meter"]: line for line in self.ok("GET", "/api/usage")["meters"]}


def strict_json(text):
    def refuse(constant):
        raise AssertionError(f"{constant} was sent")

    return json.loads(text, parse_constant=refuse)


def counters(state):
    """Those that the ledger has rows of."""
    return {m: n for m, n in state["meters"].items() if n and not m.startswith(("peak_", "cost"))}
