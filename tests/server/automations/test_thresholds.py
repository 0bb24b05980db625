"""`usage.threshold`: the host hears of a quota or a credit that is running out."""

from tests.server.deployment import eventually
from tests.server.graphs import chain, spend
from tests.server.test_money import give


def test_each_threshold_is_told_once(server):
    client = server.client(prepaid=True, prices={"tokens": "1"}, monthly={"tokens": 100})
    give(server.operator(), client.tenant, "110")

    def told_after(tokens):
        assert client.run(chain(spend(reserve=tokens)))["outcome"] == "completed"
        eventually(lambda: not server.rows("SELECT 1 FROM stageflow_notices"))
        notices = server.receiver.of(client, "usage.threshold")
        return sorted(f"{notice['meter']} {notice['threshold']}" for notice in notices)

    assert told_after(79) == []
    assert told_after(1) == ["tokens 80"]
    (notice,) = server.receiver.of(client, "usage.threshold")
    assert (notice["spent"], notice["quota"]) == (80, 100)
    server.change_plan(client, prepaid=True, prices={"tokens": "1"}, monthly={"tokens": 110})
    assert told_after(9) == ["credit low", "tokens 80"]
    assert told_after(21) == ["credit gone", "credit low", "tokens 100", "tokens 80"]
