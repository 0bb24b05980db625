"""The tool, the mock provider and the timing that the three frameworks share."""

import asyncio
import json
from itertools import count

from benchmarks.timing import best_of

LENGTHS = (2, 8, 80)
WAYS = {"client": "Behind the `openai` client", "object": "An object, with no client"}
SYSTEM, PROMPT, ANSWER = "You add numbers.", "Add them up.", "Done"
ARGUMENTS = '{"a": 2, "b": 3}'
USAGE = {"prompt_tokens": 30, "completion_tokens": 12, "total_tokens": 42}

sums = []


async def add(a: int, b: int) -> int:
    """Add two numbers."""
    sums.append(a + b)
    return a + b


class Script:
    """Asks for the tool on each turn of a run but its last."""

    def __init__(self, turns):
        self._turns, self._count = turns, count(1)

    def next_call(self):
        """The id of the call that this turn asks for, or None."""
        turn = next(self._count) % self._turns
        return f"call_{turn}" if turn else None

    def next_body(self, is_streamed):
        message, reason = {"role": "assistant", "content": ANSWER}, "stop"
        if id := self.next_call():
            function = {"name": "add", "arguments": ARGUMENTS}
            call = {"index": 0, "id": id, "type": "function", "function": function}
            message, reason = {"role": "assistant", "tool_calls": [call]}, "tool_calls"
        choice = {"index": 0, "delta" if is_streamed else "message": message}
        head = {"id": "c", "created": 1, "model": "mock", "object": "chat.completion"}
        body = json.dumps({**head, "choices": [choice | {"finish_reason": reason}], "usage": USAGE})
        return (f"data: {body}\n\ndata: [DONE]\n\n" if is_streamed else body).encode()


def client(script, is_streamed=False):
    import httpx2
    from openai import AsyncOpenAI

    def respond(_):
        kind = "text/event-stream" if is_streamed else "application/json"
        body = script.next_body(is_streamed)
        return httpx2.Response(200, content=body, headers={"Content-Type": kind})

    http = httpx2.AsyncClient(transport=httpx2.MockTransport(respond), trust_env=False)
    return AsyncOpenAI(base_url="http://model.test/v1", api_key="none", http_client=http)


def report(prepare):
    """Print microseconds a turn. `prepare(way, script, turns)` gives a function that runs once."""

    async def measure(way, turns):
        run = prepare(way, Script(turns), turns)

        async def work():
            sums.clear()
            return await run(), len(sums)

        return await best_of(work, (ANSWER, turns - 1), seconds=1) / turns * 1e6

    print(json.dumps({f"{w} {n}": asyncio.run(measure(w, n)) for w in WAYS for n in LENGTHS}))
