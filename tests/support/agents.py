"""A model that lives in the test's process, and answers by what it has been told so far."""

import json

import httpx2
from openai import AsyncOpenAI

from stageflow.llm import Model, NamedModels
from tests.support.model_server import DONE, answer, delta, finish, usage


def call(name, id=None, /, **arguments):
    return {"id": id, "function": {"name": name, "arguments": json.dumps(arguments)}}


def asking(*calls, tokens=(30, 12)):
    """The stream of a turn that asks for `calls`."""
    chunks = [delta(tool_calls=[{"index": index, **each}]) for index, each in enumerate(calls)]
    return [*chunks, finish("tool_calls"), usage(*tokens), DONE]


class ScriptedModel:
    """Plays the script of the turn that a request has come to, and the last one again.

    A script is a text, a list of calls, the chunks of a stream, a status, or a function of the
    request that gives one of those.
    """

    def __init__(self, *scripts):
        self.scripts, self.requests = scripts, []
        http = httpx2.AsyncClient(transport=httpx2.MockTransport(self._respond), trust_env=False)
        client = AsyncOpenAI(base_url="http://model.test/v1", api_key="none", http_client=http)
        model = Model(client, "scripted")
        self.services = {"model": model, "models": NamedModels({"fast": model, "dear": model})}

    def _respond(self, request):
        self.requests.append(body := json.loads(request.content))
        turn = sum(message["role"] == "assistant" for message in body["messages"])
        script = self.scripts[min(turn, len(self.scripts) - 1)]
        script = script(body) if callable(script) else script
        if isinstance(script, httpx2.Response):
            return script
        if isinstance(script, int):
            return httpx2.Response(script, json={"error": {"message": "no"}})
        if isinstance(script, str):
            script = answer(script)
        elif isinstance(script[0], dict):
            script = asking(*script)
        return httpx2.Response(200, content=b"".join(script))

    def results(self):
        """Those of all the calls, as the last request had them."""
        said = self.requests[-1]["messages"]
        return [json.loads(message["content"]) for message in said if message["role"] == "tool"]
