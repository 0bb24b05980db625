"""An answer that got its 200 is on record, whatever then becomes of the run or its worker."""

from tests.server.deployment import Deployment, eventually
from tests.server.graphs import chain, spend, wait


def answers_of(client, run_id):
    listed = client.ok("GET", f"/api/run/{run_id}/answers")["answers"]
    return [answer.get("payload") for answer in listed]


def take_the_only_place(server, client):
    gate, open_gate = server.gate()
    holder = client.start(chain(spend(gate=gate)))
    eventually(lambda: server.starts(holder))
    return open_gate


def test_an_answer_to_a_queued_run_is_listed_at_once_and_outlasts_a_stop(server):
    client = server.client("single")
    stopped, damaged, whole = ids = [client.run(chain(wait()))["id"] for _ in range(3)]
    free_the_place = take_the_only_place(server, client)
    for run_id in ids:
        assert client.answer(run_id, "approval", {"ok": True}).json()["queued"]
        assert answers_of(client, run_id) == [{"ok": True}]
    client.control(stopped, "stop")
    server.change(f"DELETE FROM stageflow_entries WHERE run_id = '{damaged}'")
    free_the_place()
    client.until(damaged, status="failed")
    client.until(whole, outcome="completed")
    for run_id in ids:
        assert answers_of(client, run_id) == [{"ok": True}]
        late = client.answer(run_id, "approval", {"ok": False})
        assert (late.status_code, late.json()["answered"]["payload"]) == (409, {"ok": True})


def test_answers_that_wait_for_a_worker_count_as_stored(one_process):
    client = one_process.client("single", max_stored_bytes=250_000)
    ids = [client.run(chain(wait()))["id"] for _ in range(3)]
    free_the_place = take_the_only_place(one_process, client)
    large = {"ok": True, "scan": "x" * 100_000}
    replies = [client.answer(run_id, "approval", large) for run_id in ids]
    assert [reply.status_code for reply in replies] == [200, 200, 413]
    assert "max_stored_bytes" in replies[2].json()["error"]
    client.control(ids[0], "stop")
    assert client.answer(ids[2], "approval", large).status_code == 200
    free_the_place()


DIE_ONCE_AN_ANSWER_IS_STORED = """
import os
from stageflow.server.commits.stream import CommitStream

deliver = CommitStream._deliver

def deliver_or_die(stream, batch, items):
    if any(posting.replies for posting in batch.postings) and not os.path.exists("died"):
        open("died", "w").close()
        os._exit(9)
    deliver(stream, batch, items)

CommitStream._deliver = deliver_or_die
"""


def test_an_answer_and_its_event_are_stored_together(tmp_path, sqlite_url):
    with Deployment(tmp_path, sqlite_url, liveness__SILENCE_SECONDS=1.5) as deployment:
        with (tmp_path / "tuning.py").open("a") as tuning:
            tuning.write(DIE_ONCE_AN_ANSWER_IS_STORED)
        deployment.split()
        client = deployment.client()
        run_id = client.run(chain(wait(), spend()))["id"]
        client.answer(run_id, "approval", {"ok": True})
        client.until(run_id, outcome="completed")
        assert (tmp_path / "died").exists()
        kinds = [event["type"] for event in client.events(run_id)]
        assert kinds.count("user_input") == len(answers_of(client, run_id)) == 1
