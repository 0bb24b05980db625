"""Runs that release 0.1.0 left waiting, behind and inside every type of node.

`waiting-0.1.0.json` says what that release made of each when every question was then answered.
"""

import json

import pytest

from tests.server.deployment import Deployment, counters
from tests.server.make_fixture import FIXTURES, TENANT, loaded

EXPECTED = json.loads((FIXTURES / "waiting-0.1.0.json").read_text())


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    folder = tmp_path_factory.mktemp("waiting")
    with loaded("waiting-0.1.0.sql.gz", folder) as url, Deployment(folder, url) as deployment:
        deployment.serve()
        yield deployment


@pytest.mark.parametrize("name", EXPECTED)
def test_a_waiting_run_goes_on_to_the_same_result_and_bill(old, name):
    client, expected = old.client("pro", TENANT), EXPECTED[name]
    run_id = expected["id"]
    assert len(client.events(run_id)) == expected["events"]
    while (state := client.settled(run_id))["status"] == "waiting":
        assert client.answer(run_id, "approval", {"ok": True}).status_code == 200
    assert (state["outcome"], state["artifacts"]) == ("completed", expected["artifacts"])
    assert old.starts(run_id).total() == expected["stages"]
    billed = old.billed(run_id)
    assert billed == pytest.approx(counters(state))
    assert {meter: n for meter, n in billed.items() if meter != "seconds"} == expected["bill"]
    assert [event["index"] for event in client.events(run_id)] == list(range(state["events"]))
