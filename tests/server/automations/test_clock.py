"""Schedules across changes of the clocks and the ends of months, on a virtual clock."""

import random
import time
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from zoneinfo import ZoneInfo

import pytest
from starlette.testclient import TestClient

from stageflow.config import Config
from stageflow.server import create_app
from stageflow.server.service import schedules
from stageflow.server.worker import scheduler
from tests.server.deployment import eventually
from tests.server.graphs import chain

PARIS = "Europe/Paris"


def moment(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    app = create_app(Config(root=tmp_path_factory.mktemp("clock")))
    with pytest.MonkeyPatch.context() as patch, TestClient(app, "http://localhost") as client:
        patch.setattr(scheduler, "LOOK_SECONDS", 0.01)
        client.put("/api/pipelines/job", json={"pipeline": chain()}).raise_for_status()
        client.database = app.host.records.database
        yield client


# Paris goes from 02:00 to 03:00 on 2041-03-31 at 01:00 UTC, and back on 10-27 at 01:00 UTC.
@pytest.mark.parametrize(
    ("cron", "timezone", "start", "expected"),
    [
        ("30 2 * * *", PARIS, "03-30T00:00", ["03-30T01:30", "03-31T01:00", "04-01T00:30"]),
        ("30 2 * * *", PARIS, "10-26T00:00", ["10-26T00:30", "10-27T00:30", "10-28T01:30"]),
        ("0 30 2 * * *", PARIS, "10-27T00:00", ["10-27T00:30", "10-28T01:30"]),
        ("0 9 * * *", PARIS, "03-30T00:00", ["03-30T08:00", "03-31T07:00"]),
        ("0 * * * *", PARIS, "10-26T23:30", ["10-27T00:00", "10-27T01:00", "10-27T02:00"]),
        ("30 2 * * *", PARIS, "10-27T01:10", ["10-28T01:30"]),
        ("0 0 L * *", "Asia/Tokyo", "01-15T00:00", ["01-30T15:00", "02-27T15:00", "03-30T15:00"]),
        ("0 0 31 * *", "UTC", "01-15T00:00", ["01-31T00:00", "03-31T00:00", "05-31T00:00"]),
    ],
)
def test_a_schedule_fires_once_at_each_time(client, monkeypatch, cron, timezone, start, expected):
    clock, ticks = [moment(f"2041-{start}")], [moment(f"2041-{each}") for each in expected]
    monkeypatch.setattr(time, "time", lambda: clock[0])
    body = {"pipeline": "job", "on": {"cron": cron, "timezone": timezone}}
    assert client.put("/api/triggers/it", json=body).json()["next"][: len(ticks)] == ticks

    def settled_firings():
        is_due = f"SELECT 1 FROM stageflow_triggers WHERE due <= {clock[0]}"
        if client.database.read(lambda connection: connection.exec_driver_sql(is_due).all()):
            return None
        found = client.get("/api/triggers/it/firings").json()["firings"][::-1]
        return all(each["outcome"] == "completed" for each in found) and [found]

    for clock[0] in sorted({tick + shift for tick in ticks for shift in (-1, 0, 3599, 3600)}):
        if clock[0] <= ticks[-1] + 3599:
            (firings,) = eventually(settled_firings)
            assert [each["time"] for each in firings] == [t for t in ticks if t <= clock[0]]
    times = [client.get(f"/api/run/{each['run']}").json()["vars"]["trigger"] for each in firings]
    assert [each["time"] for each in times] == [f"2041-{each}:00Z" for each in expected]
    client.delete("/api/triggers/it")


@pytest.mark.parametrize(
    "timezone", [PARIS, "America/New_York", "America/Santiago", "Australia/Lord_Howe", "Asia/Gaza"]
)
def test_a_daily_time_comes_once_on_each_day_of_a_year(timezone):
    zone, draw = ZoneInfo(timezone), random.Random(timezone)
    first = datetime(2028, 1, 1, tzinfo=zone)
    days = [(first + timedelta(days=n)).date() for n in range(366)]
    for hour in (0, 1, 2, 3, 23):
        cron, after, fired = f"{draw.randrange(60)} {hour} * * *", first.timestamp() - 1, []
        for _ in days:  # each from a moment after the last, as a worker asks
            fired.append(next(schedules.ticks(cron, timezone, after)))
            after = fired[-1] + draw.choice((0, 0.3, 1800, 3599, 3600))
        assert [datetime.fromtimestamp(tick, zone).date() for tick in fired] == days


def test_a_leap_day_is_waited_for():
    ticks = schedules.ticks("0 0 29 2 *", "UTC", moment("2093-01-01"))
    until_2105 = takewhile(lambda tick: tick < moment("2105-01-01"), ticks)
    assert list(until_2105) == [moment("2096-02-29"), moment("2104-02-29")]
