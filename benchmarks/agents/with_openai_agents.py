"""The OpenAI Agents SDK, with tracing off."""

from agents import (
    Agent,
    Model,
    ModelResponse,
    OpenAIChatCompletionsModel,
    Runner,
    Usage,
    function_tool,
    set_tracing_disabled,
)
from openai.types.responses import (
    ResponseFunctionToolCall,
    ResponseOutputMessage,
    ResponseOutputText,
)

from benchmarks.agents.workload import ANSWER, ARGUMENTS, PROMPT, SYSTEM, add, client, report

set_tracing_disabled(True)


class MockModel(Model):
    def __init__(self, script):
        self._script = script

    async def get_response(self, *_, **__):
        if id := self._script.next_call():
            said = ResponseFunctionToolCall(
                type="function_call", call_id=id, name="add", arguments=ARGUMENTS
            )
        else:
            text = ResponseOutputText(type="output_text", text=ANSWER, annotations=[])
            said = ResponseOutputMessage(
                type="message", id="m", role="assistant", status="completed", content=[text]
            )
        return ModelResponse([said], Usage(requests=1, input_tokens=30, output_tokens=12), None)

    def stream_response(self, *_, **__):
        raise NotImplementedError


def prepare(way, script, turns):
    model = MockModel(script)
    if way == "client":
        model = OpenAIChatCompletionsModel("mock", client(script))
    agent = Agent("help", instructions=SYSTEM, tools=[function_tool(add)], model=model)

    async def run():
        return (await Runner.run(agent, PROMPT, max_turns=turns)).final_output

    return run


if __name__ == "__main__":
    report(prepare)
