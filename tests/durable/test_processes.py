"""Real processes on one database: killed, racing and frozen."""

import json
import signal
from collections import Counter

import pytest

from tests.durable.kit import Host, end, job, wait
from tests.durable.owner import ITEMS, PLAN
from tests.support.forking import Fork
from tests.support.graphs import graph


class Owner(Fork):
    def __init__(self, *arguments):
        super().__init__("-m", "tests.durable.owner", *arguments)
        self.said = []

    def listen(self, until=lambda: False):
        while not until() and (line := self.stdout.readline()):
            self.said.append(json.loads(line))

    def proceed(self):
        self.stdin.close()

    @property
    def keys(self):
        return {line["started"]: line["key"] for line in self.said if "started" in line}


@pytest.fixture
def spawn(database_url):
    owners = []

    def start(*arguments):
        owners.append(Owner(database_url, *arguments))
        return owners[-1]

    yield start
    for owner in owners:
        with owner:
            owner.kill()


async def test_kill_9_with_known_passes_in_flight(spawn, sql_store):
    held = {3, 11, 12, 20}
    owner = spawn("start", *held)
    owner.listen(until=lambda: held <= set(owner.keys))
    owner.kill()
    owner.wait()

    host = Host(sql_store)
    result = await host.resume(PLAN, takeover=True)
    assert result.artifacts == {"work": list(range(ITEMS))}
    assert Counter([*owner.keys, *host.world.started]) == Counter([*range(ITEMS), *held])
    assert all(host.world.keys[item] == [owner.keys[item]] for item in held)
    assert result.meters["tokens"] == ITEMS * 7 + len(held) * 10
    assert (result.meters["steps"], result.meters["iterations"]) == (ITEMS + 2, ITEMS)


async def test_kill_9_again_and_again_at_full_speed(spawn, sql_store):
    starts, kills = [], 3
    for action in ["start"] + ["takeover"] * (kills - 1):
        owner = spawn(action, ITEMS - 1)  # the last item keeps it from finishing first
        owner.listen(until=lambda o=owner: len(o.keys) >= 9 or ITEMS - 1 in o.keys)
        owner.kill()
        owner.listen()
        owner.wait()
        starts += owner.keys

    host = Host(sql_store)
    result = await host.resume(PLAN, takeover=True)
    assert result.artifacts == {"work": list(range(ITEMS))}
    repeats = len(starts) + len(host.world.started) - ITEMS
    lost, remainder = divmod(result.meters["tokens"] - ITEMS * 7, 10)
    # Every repeat was paid for. A kill can also fall between a reservation and its start.
    assert remainder == 0 and 0 <= repeats <= lost <= kills * 2 * 4


async def test_two_processes_race_for_one_run(spawn, sql_store):
    await Host(sql_store).start(graph(wait("ask", "a"), job("a", "end"), end()))
    owners = [spawn("reply"), spawn("reply")]
    for owner in owners:
        owner.listen(until=lambda o=owner: o.said)
    for owner in owners:
        owner.proceed()
    for owner in owners:
        owner.listen()
    outcomes = sorted((owner.said[-1]["ended"], list(owner.keys)) for owner in owners)
    assert outcomes == [("completed", ["a"]), ("conflict", [])]
    assert [run.meters["tokens"] for run in await sql_store.runs()] == [7]


async def test_a_frozen_owner_wakes_after_a_takeover(spawn, sql_store):
    held = {4, 5, 6, 7}
    owner = spawn("start", *held)
    owner.listen(until=lambda: held <= set(owner.keys))
    owner.send_signal(signal.SIGSTOP)
    result = await Host(sql_store).resume(PLAN, takeover=True)
    log = await sql_store.read("r")

    owner.send_signal(signal.SIGCONT)
    owner.proceed()
    owner.listen()
    assert owner.said[-1] == {"ended": "conflict"}
    assert sorted(owner.keys) == list(range(8))
    assert await sql_store.read("r") == log
    assert result.meters["tokens"] == ITEMS * 7 + len(held) * 10
