"""Pydantic AI, with instrumentation off."""

from pydantic_ai import Agent, ModelResponse, RequestUsage, TextPart, ToolCallPart, UsageLimits
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from benchmarks.agents.workload import ANSWER, ARGUMENTS, PROMPT, SYSTEM, add, client, report


def prepare(way, script, turns):
    async def reply(messages, info):
        id = script.next_call()
        part = ToolCallPart("add", ARGUMENTS, id) if id else TextPart(ANSWER)
        return ModelResponse([part], usage=RequestUsage(input_tokens=30, output_tokens=12))

    model = FunctionModel(reply)
    if way == "client":
        model = OpenAIChatModel("mock", provider=OpenAIProvider(openai_client=client(script)))
    agent, limits = Agent(model, instructions=SYSTEM, tools=[add]), UsageLimits(request_limit=turns)

    async def run():
        return (await agent.run(PROMPT, usage_limits=limits)).output

    return run


if __name__ == "__main__":
    report(prepare)
