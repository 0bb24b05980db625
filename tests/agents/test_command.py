"""An agent from the command line, with a configured model."""

import json

from tests.support.agents import asking, call
from tests.support.command import Project
from tests.support.model_server import answer, model_server

STAGES = """
from stageflow import stage

@stage(reserve={"mails": 1})
def mail(subject: str) -> None: ...
"""
AGENT = {"id": "help", "type": "agent", "model": "fast", "prompt": "Write", "next": "end"}
AGENT |= {"tools": [{"stage": "mail", "approval": True}], "outputs": {"text": "answer"}}
END = {"id": "end", "type": "terminal", "artifacts": ["answer"]}


def test_a_stored_agent_waits_for_its_approval_and_is_billed_in_money(tmp_path):
    project = Project(tmp_path)
    project.write("stages.py", STAGES)
    project.write("help.json", json.dumps({"entry": "help", "nodes": [AGENT, END]}))
    with model_server(asking(call("mail", subject="Hi")), answer("Sent")) as server:
        settings = [
            'stages = ["stages.py"]',
            f'models.fast = {{ base_url = "{server.url}", name = "small" }}',
            'prices = { fast_input_tokens = "0.001", fast_output_tokens = "0.01", mails = "1" }',
        ]
        project.write("stageflow.toml", "\n".join(settings))
        store = "--store", "runs.db"
        asked = project.run("run", "help.json", *store, "--id", "r", exits=4).stdout
        result = project.json("resume", "r", *store, "--answer", "yes")
    assert "Allow this call of mail?" in asked and 'subject = "Hi"' in asked
    assert (result["artifacts"], len(server.requests)) == ({"answer": "Sent"}, 2)
    assert result["meters"]["cost"] == 1.3
