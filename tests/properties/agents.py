"""Agents for the generated graphs, a hostile model for them, and the law that only they have.

The model's streams go through the real parser. Only the network and the count of tokens are
replaced, so that a turn can keep the same books, and misbehave in the same ways, as any stage.
"""

import json
from collections import Counter

from stageflow import StageContractError
from stageflow.llm.conversation import Conversation, read_tools
from stageflow.llm.stream import Stream
from tests.properties.stages import Paid
from tests.properties.tape import Tape, dice
from tests.support.model_server import DONE, delta, finish, text

FORGED = [["overcharge", "pages", 1000]]
SOUND = ({}, {}, {"tokens": 2}, {"tokens": 0.3}, {"tokens": 5}, {"label": "я🌍"}, {"other": True})
HOSTILE = (
    *({"script": FORGED}, {"linger": 0.1}, {"fuel": 99}, {"script.$": "[]"}, {"(output)": True}),
    *({"tokens": 9000}, {"tokens": [1]}, {"tokens": None}, {"given": "1"}, {"label": "x" * 300}),
    *({"rows": [{"n": "1"}]}, {"a": "1"}),
)
BROKEN = ("", "{", "[1]", "null", '{"given": NaN}', '{"given": 1}{"given": 2}', "[" * 300)


def agent_fields(builder, at, next):
    tape, tools = builder.tape, []
    for index in range(tape.pick(1, 2, 1, 2, 0)):
        if tape.chance(25) and builder.room > 0:
            name = builder.name("sub")
            builder.subpipelines[name] = builder.routine(name, at.level)
            tool = {"subpipeline": name, "const": {"fuel": 1}, "vars": {"a": "b"}}
        else:
            stage = tape.pick(*["ProofPaid"] * 3, "ProofFree", "ProofPatient", "ProofOnce")
            linger = tape.pick(0.1, 0.5, 3) if tape.chance(builder.stubborn / 2) else None
            const = {"script": builder.script(stage), "late": None}
            tool = {"stage": stage, "const": const | ({"linger": linger} if linger else {})}
        tools.append(tool | {"name": f"tool{index}", "approval": tape.chance(30)})
    script = [step for step in builder.script("ProofPaid") if step[0] != "return"]
    return {
        "system": json.dumps(script),
        "prompt.$": "string(vars.a)",
        "tools": tools,
        "max_turns": tape.pick(2, 3, 1),
        "max_tokens": tape.pick(1, 2, 5),
        "retry": builder.retry(35),
        "outputs": {f"{tape.pick(*at.numbers)}.$": "size(output.messages) % 7"}
        | tape.pick({}, {"text": at.notes[0]}, {"messages": at.notes[1]}),
        "on_limit": builder.road(at, next, 1) if tape.chance(20) else tape.pick(next, next, None),
        "next": next,
    }


class HostileChat(Paid):
    """
    arguments:
      system: string
      prompt: {type: string, optional: true}
      messages: list
      tools: {type: list, optional: true}
      max_tokens: int
    outputs: {"*": any}
    reserve:
      tokens: args.max_tokens
    """

    async def run(self):
        asked, witness = self.arguments, self.services["witness"]
        if problem := unfit(asked):
            witness.fault("stray", problem)
        script, given = json.loads(asked["system"]), dice(asked["messages"])
        self.arguments = {"script": script, "given": given, "tokens": asked["max_tokens"]}
        await super().run()
        tape = Tape(dice(self.value, given, n) * 5 // 2 for n in range(200))
        self._outputs = reply(tape, asked)


def unfit(asked):
    """Why a provider would refuse the request, if it would."""
    try:
        messages = json.loads(Conversation(asked["messages"]).text or "[]")
        read_tools(asked.get("tools"))
    except StageContractError as error:
        return str(error)
    calls = [call["id"] for said in messages for call in said.get("tool_calls", ())]
    results = [said["tool_call_id"] for said in messages if said["role"] == "tool"]
    return None if calls == results == [*Counter(calls)] else f"{calls} got {results}"


def reply(tape, asked):
    offered = {tool["function"]["name"]: tool["function"] for tool in asked.get("tools") or ()}
    count = tape.pick(0, 1, 1, 1, 2, 2, 3, 3, 5) if offered else 0
    heads, tails = [], []
    for index in range(count):
        name = tape.pick(*[*offered] * 8, "ProofPaid", "a/b")
        arguments = draw_arguments(tape, offered.get(name))
        cut, id = tape.below(len(arguments) + 1), tape.pick(None, "same", f"id{index}")
        head = {"index": index, "id": id, "function": {"name": name, "arguments": arguments[:cut]}}
        heads.append(delta(tool_calls=[head]))
        tails.append(
            delta(tool_calls=[{"index": index, "function": {"arguments": arguments[cut:]}}])
        )
    stream = Stream(10**6, 0)
    list(stream._feed(b"".join([text("so"), *heads, *reversed(tails), finish(), DONE])))
    taken = (call["id"] for said in asked["messages"] for call in said.get("tool_calls", ()))
    calls = list(stream.calls.finish(offered, taken, False))
    message = {"role": "assistant", "content": str(stream.text)}
    if calls:
        message["tool_calls"] = [sent for _, sent in calls]
    return {"message": message, "data": None, "tool_calls": [call._asdict() for call, _ in calls]}


def draw_arguments(tape, function):
    if tape.chance(8):
        return tape.pick(*BROKEN)
    arguments = {}
    if function and "given" in function["parameters"]["properties"]:
        arguments = {"given": tape.below(4), "tokens": 1, **tape.pick(*SOUND)}
    return json.dumps(arguments | (tape.pick(*HOSTILE) if tape.chance(25) else {}))


def is_step(event):
    """Whether a debugger's event shows the arguments of a turn or a call, and no variables."""
    return event["node"].startswith("agent") and not event["path"].split("/")[-1].startswith(
        "agent"
    )


def agents_keep_to_their_graphs(trace):
    """No call sets what the graph fixed or starts unapproved, and none outlasts `max_turns`."""
    document = trace.pipeline.to_dict()
    routines = (document, *document.get("subpipelines", {}).values())
    nodes = {node["id"]: node for each in routines for node in each["nodes"]}
    barred = set()
    for event in trace.events:
        if event.type == "tool_call_started":
            agent, chosen = nodes[event.node_id], event.payload["arguments"] or {}
            turn = event.path.split("/")[-2].partition("[")[0]
            assert int(turn.partition("#")[2] or 1) <= agent["max_turns"], event.path
            tool = next((t for t in agent["tools"] if t["name"] == event.payload["tool"]), None)
            if tool is None or chosen.keys() & {*tool["const"], *tool.get("vars", ())}:
                barred |= {event.path, f"{event.path}.approval"}
            elif tool["approval"]:
                barred.add(event.path)
        elif event.type == "wait_completed" and event.payload.get("approved"):
            barred.discard(event.path.removesuffix(".approval"))
        elif event.type in ("stage_started", "session_started", "waiting_started"):
            assert event.path not in barred, event.path
