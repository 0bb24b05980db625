"""An agent on the server: started by a webhook, approved by a link, and paid for from credit."""

from uuid import uuid4

from tests.server.automations.host import automated, hook, local
from tests.server.deployment import Client, eventually
from tests.server.graphs import chain
from tests.support.agents import asking, call
from tests.support.model_server import DONE, finish, model_server, text, usage

PRICES = {"tokens": "0", "fast_input_tokens": "0.00001", "fast_output_tokens": "0.0001"}
AGENT = {"type": "agent", "model": "fast", "prompt.$": "vars.trigger.data.text", "max_tokens": 50}
AGENT |= {"tools": [{"stage": "Spend", "const": {"cost": "0.5"}, "approval": True}]}
AGENT |= {"outputs": {"text": "answer"}}


def test_an_agent_survives_a_kill_between_its_approvals_and_is_billed_exactly(
    tmp_path, database_url
):
    calls = asking(call("Spend", reserve=1), call("Spend", reserve=2), call("Spend", cost="0"))
    cached = usage(100, 10, prompt_tokens_details={"cached_tokens": 60})
    with model_server(calls, [text("Done"), finish(), cached, DONE]) as model:
        tables = f'[models.fast]\nbase_url = "{model.url}"\nname = "small"\n'
        with automated(tmp_path, database_url, more=tables) as server:
            server.serve()
            client = server.client(prepaid=True, prices=PRICES)
            credits, key = f"/api/admin/tenants/{client.tenant}/credits", uuid4().hex
            server.operator().post(credits, json={"amount": "2"}, headers={"Idempotency-Key": key})
            path = hook(client, chain(AGENT, artifacts=["answer"]))
            with Client(server.server.url) as stranger:
                run_id = stranger.ok("POST", path, 202, json={"text": "Pay"})["id"]
                told = server.receiver.awaited(client, "question.opened", 2)
                links = {data["shown"]["reserve"]: local(data["link"]) for data in told}
                assert stranger.post(links[1], data={"approved": "true"}).status_code == 200
                eventually(lambda: server.trace("end", run_id))
                client.until(run_id, status="waiting")
                server.server.kill()
                server.serve()
                assert stranger.post(links[1], data={"approved": "true"}).status_code == 410
                assert stranger.post(links[2], data={"approved": "false"}).status_code == 200
            state = client.until(run_id, outcome="completed")
            spent = client.ok("GET", "/api/usage")
            assert list(server.starts(run_id).values()) == [1]
            assert len(server.receiver.of(client, "question.opened")) == 2

    _, second = model.requests
    _, declined, fixed = (m["content"] for m in second["messages"] if m["role"] == "tool")
    assert "declined" in declined and "'cost' is not in the spec" in fixed
    assert (state["artifacts"], state["meters"]["fast_cached_tokens"]) == ({"answer": "Done"}, 60)
    # 130 tokens read, the cached ones at the price of input, 22 written, and the tool.
    expected = "0.5035", "0.5035", "1.4965"
    assert (state["cost"], spent["total"], spent["credit"]["balance"]) == expected
