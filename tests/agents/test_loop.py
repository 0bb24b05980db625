"""An agent in memory: its turns, its tools, its limits, and a model that misbehaves."""

import asyncio
import json

import httpx2
import pytest
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from pydantic import TypeAdapter

from stageflow import (
    BlockBudgetExceeded,
    ExpressionError,
    Limits,
    Policy,
    PolicyViolationError,
    StageContractError,
    StepDebugger,
    TurnLimitExceeded,
)
from stageflow.llm import LlmBadOutput, LlmError
from tests.agents.kit import MAIL, agent, paths, refund, run, session
from tests.durable.kit import World, until
from tests.support.agents import ScriptedModel, asking, call
from tests.support.model_server import DONE, answer, delta, finish, text, usage

LOOK = [call("look_up", query="a")]


def test_a_model_calls_tools_until_it_answers():
    both = [call("look_up", query="a", depth=2), call("mail", subject="Hi")]
    model, world = ScriptedModel(both, LOOK, answer("All ", "done")), World()
    result = run(agent("look_up", MAIL, model="fast", system="Be brief"), model, world)

    assert (result.result, result.artifacts["answer"]) == ({"end": "done"}, "All done")
    assert world.started == ["a", "ann@example.com: Hi", "a"]
    assert model.results() == [{"result": "A"}, {}, {"result": "A"}]
    system, *sent = model.requests[-1]["messages"]
    assert system == {"role": "system", "content": "Be brief"}
    assert result.artifacts["said"] == [*sent, {"role": "assistant", "content": "All done"}]
    billed = {"steps": 8, "llm_calls": 3, "tokens": 126, "fast_output_tokens": 36, "lookups": 3}
    assert billed.items() <= result.meters.items()
    assert paths(result, "stage_charged") == [
        "help/turn",
        "help/turn[0]/look_up",
        "help/turn[1]/mail",
        "help/turn#2",
        "help/turn#2[0]/look_up",
        "help/turn#3",
    ]
    inside = [event for event in result.history if event.path.startswith("help")]
    assert {event.node_id for event in inside} == {"help"}
    assert [e.payload["text"] for e in inside if e.type == "text"] == ["All ", "done"]
    assert len(set(world.keys["a"])) == 2


def test_every_request_has_the_shape_that_openai_publishes():
    model = ScriptedModel([*LOOK, call("nothing"), call("refund", order="7")], "Done")
    run(agent("look_up", MAIL, {"subpipeline": "refund"}, subpipelines=refund()), model)
    for request in model.requests:
        checked = TypeAdapter(CompletionCreateParamsStreaming).validate_python(request, strict=True)
        # Its lists are checked as they are read, and unknown keys are dropped.
        assert json.loads(json.dumps(checked, default=list)) == request


def test_the_model_sees_a_tools_schema_less_what_the_graph_fixed():
    model = ScriptedModel("Hello")
    run(agent("look_up", {**MAIL, "name": "write", "description": "Write to Ann"}), model)
    look, write = (tool["function"] for tool in model.requests[0]["tools"])
    assert (look["name"], look["description"]) == ("look_up", "Search the knowledge base.")
    assert look["parameters"]["properties"]["depth"]["maximum"] == 3
    assert (write["name"], write["description"]) == ("write", "Write to Ann")
    assert write["parameters"]["required"] == [*write["parameters"]["properties"]] == ["subject"]
    assert "ann@" not in json.dumps(model.requests)


def raw(name, arguments):
    return {"function": {"name": name, "arguments": arguments}}


@pytest.mark.parametrize(
    ("sent", "told"),
    [
        (call("rm_rf"), "there is no tool 'rm_rf'"),
        (call("ConcatStage"), "there is no tool"),
        (call("../mail#2"), "there is no tool"),
        (raw("look_up", '{"query": '), "not JSON"),
        (raw("look_up", '["a"]'), "not an object"),
        (raw("look_up", '{"query": ' + "[" * 900 + "]" * 900 + "}"), "not JSON"),
        (raw("look_up", '{"query": ' + "[" * 198 + "]" * 198 + "}"), "not JSON"),
        (call("look_up"), "'query' is required"),
        (call("look_up", query=["a"]), "expected string"),
        (call("look_up", query="a", depth=10**9), "'depth'"),
        (call("look_up", query="a", ctx=1), "'ctx' is not in the spec"),
        (call("look_up", **{"query.$": "vars.email"}), "'query' is required"),
        (call("mail", subject="Hi", to="eve@example.com"), "'to' is not in the spec"),
        (call("refund", order=7), "expected string"),
        (call("refund", order="7", receipt="forged"), "'receipt' is not in the spec"),
        (call("refund", order="7", limit=10**6), "'limit' is not in the spec"),
    ],
)
def test_a_bad_call_reaches_no_stage_and_goes_back_to_the_model(sent, told):
    model, world = ScriptedModel([sent], "Sorry"), World()
    tool = {"subpipeline": "refund", "const": {"limit": 50}}
    document = agent("look_up", MAIL, tool, subpipelines=refund(limit="int"), max_tokens=5000)
    result = run(document, model, world)
    assert told in model.results()[0]["error"]
    assert (world.started, result.artifacts["answer"]) == ([], "Sorry")
    assert result.meters.keys().isdisjoint({"lookups", "mails"})


def test_a_tools_failure_goes_back_to_the_model_and_spares_the_other_calls():
    model, world = ScriptedModel([*LOOK, call("look_up", query="b")], "Sorry"), World()
    world.failing = {"a"}
    result = run(agent("look_up"), model, world)
    assert model.results() == [{"error": "job a failed"}, {"result": "B"}]
    told = [e.payload["status"] for e in result.history if e.type == "tool_call_completed"]
    assert told == ["failed", "completed"]


def test_calls_with_repeated_or_missing_ids_split_across_chunks_each_get_their_own_result():
    def piece(index, **function):
        return delta(
            tool_calls=[{"index": index, "id": "same" if index else None, "function": function}]
        )

    names = [piece(index, name="look_up", arguments='{"que') for index in range(3)]
    rests = [piece(index, arguments=f'ry": "q{index}"}}') for index in (2, 0, 1)]
    turn = [*names, *rests, finish("tool_calls"), usage(5, 5), DONE]
    model = ScriptedModel(turn, turn, "Done")
    said = run(agent("look_up"), model).artifacts["said"]
    asked = {c["id"]: c["function"]["arguments"] for m in said for c in m.get("tool_calls", ())}
    told = {m["tool_call_id"]: m["content"] for m in said if m["role"] == "tool"}
    assert len(asked) == 6
    assert all(json.loads(asked[id])["query"].upper() in told[id] for id in asked)


async def test_the_calls_of_a_turn_run_at_once_within_the_plans_concurrency():
    model, world = ScriptedModel([call("look_up", query=q) for q in "abcd"], "Done"), World()
    world.hanging = set("abcd")
    limits = Limits(gauges={"concurrency": 3})
    running = asyncio.create_task(session(agent("look_up"), model, world, limits=limits).run())
    await until(lambda: len(world.started) == 3)
    world.hanging = {"a"}
    await until(lambda: len(world.started) == 4)
    world.hanging = set()
    assert (await running).meters["peak_concurrency"] == 3
    assert model.results() == [{"result": letter} for letter in "ABCD"]


@pytest.mark.parametrize(("meter", "ran"), [("lookups", 10), ("steps", 8)])
def test_a_hundred_calls_in_a_turn_do_not_pass_the_plan(meter, ran):
    model, world = ScriptedModel(LOOK * 100), World()
    document = agent("look_up", max_tokens=5000, on_limit="hand_over")
    result = run(document, model, world, limits=Limits(counters={meter: 10}))
    assert (result.status, result.result["meter"]) == ("budget_exceeded", meter)
    assert (len(world.started), result.meters[meter]) == (ran, 10)


def test_more_calls_than_a_turn_may_have_run_none():
    world = World()
    with pytest.raises(LlmBadOutput, match="more than 128 tool calls"):
        run(agent("look_up", max_tokens=5000), ScriptedModel(LOOK * 129), world)
    assert world.started == []


def test_huge_arguments_are_cut_at_max_tokens():
    model, world = ScriptedModel([call("look_up", query="x " * 10**5)], "Sorry"), World()
    run(agent("look_up", model="fast", max_tokens=50), model, world)
    assert (model.results(), world.started) == ([{"error": "the arguments were cut short"}], [])


def test_max_turns_leads_to_on_limit_with_a_conversation_that_can_go_on():
    model = ScriptedModel([text("Looking"), *asking(*LOOK)])
    result = run(agent("look_up", max_turns=3, on_limit="hand_over"), model)
    assert (result.result, result.artifacts["answer"]) == ({"end": "hand_over"}, "Looking")
    assert (result.meters["llm_calls"], result.meters["lookups"]) == (3, 3)

    later = ScriptedModel("Done")
    document = agent("look_up", prompt="Well?", **{"messages.$": "vars.said"})
    assert run(document, later, variables=result.artifacts).artifacts["answer"] == "Done"
    assert later.requests[0]["messages"][:-1] == result.artifacts["said"]


def test_a_budget_stops_the_call_that_would_pass_it():
    model = ScriptedModel(LOOK * 2)
    result = run(agent("look_up", budget={"lookups": 3}, on_limit="hand_over"), model)
    assert (result.result, result.meters["lookups"]) == ({"end": "hand_over"}, 3)
    *_, ran, refused = result.artifacts["said"]
    assert (ran["content"], "budget was met" in refused["content"]) == ('{"result":"A"}', True)
    [completed] = (e.payload for e in result.history if e.type == "agent_completed")
    assert completed == {"turns": 2, "limit": "budget"}


def test_a_turn_that_does_not_fit_the_budget_is_never_sent():
    model = ScriptedModel("Hello")
    result = run(agent(budget={"tokens": 100}, on_limit="hand_over"), model)
    assert result.artifacts == {"answer": "", "said": [{"role": "user", "content": "Help"}]}
    assert (model.requests, result.result) == ([], {"end": "hand_over"})


@pytest.mark.parametrize(
    ("limit", "error"),
    [({"max_turns": 2}, TurnLimitExceeded), ({"budget": {"lookups": 1}}, BlockBudgetExceeded)],
)
def test_a_limit_without_on_limit_is_an_error_that_a_try_can_catch(limit, error):
    document = agent("look_up", next=None, **limit)
    with pytest.raises(error):
        run(document, ScriptedModel(LOOK))
    handler = {"error_equals": [error.__name__], "next": "hand_over"}
    document["nodes"].append({"id": "guard", "type": "try", "body": "help", "except": [handler]})
    assert run(document | {"entry": "guard"}, ScriptedModel(LOOK)).result == {"end": "hand_over"}


def test_an_outer_budget_is_neither_the_agents_limit_nor_a_tools_failure():
    document, model = agent("look_up", next=None, on_limit="done"), ScriptedModel(LOOK)
    guard = {"id": "guard", "type": "try", "body": "help", "budget": {"lookups": 1}}
    document["nodes"].append(guard | {"except": [{"error_equals": ["*"], "next": "hand_over"}]})
    assert run(document | {"entry": "guard"}, model).result == {"end": "hand_over"}
    assert len(model.requests) == 2


def test_a_conversation_that_outgrows_the_frame_stops_the_run():
    model = ScriptedModel([call("look_up", query="x" * 900)])
    result = run(agent("look_up"), model, limits=Limits(gauges={"frame_bytes": 5000}))
    assert (result.status, result.result["meter"]) == ("budget_exceeded", "frame_bytes")
    assert all(len(json.dumps(request["messages"])) < 5000 for request in model.requests)


def test_a_long_conversation_costs_no_expression_units():
    document = agent("look_up", max_turns=20, on_limit="hand_over")
    result = run(document, ScriptedModel(LOOK), limits=Limits(gauges={"expression_cost": 100}))
    assert (result.status, result.meters["llm_calls"]) == ("completed", 20)


def test_a_conversation_that_outgrows_the_model_says_so():
    refusal = {"error": {"code": "context_length_exceeded", "message": "8,192 tokens at most"}}
    model = ScriptedModel(LOOK, httpx2.Response(400, json=refusal))
    with pytest.raises(LlmError, match="8,192 tokens at most"):
        run(agent("look_up"), model)


def test_a_retry_repeats_the_turn_and_no_tool():
    statuses = [429, 429]
    model, world = ScriptedModel(LOOK, lambda _: statuses.pop() if statuses else "Done"), World()
    retry = [{"error_equals": ["LlmRateLimited"], "interval_seconds": 0}]
    result = run(agent("look_up", retry=retry), model, world)
    assert (world.started, result.artifacts["answer"]) == (["a"], "Done")
    assert paths(result, "stage_started")[-1] == "help/turn#2@3"


def test_a_schema_gives_data():
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    document = agent(
        "look_up", schema=schema, outputs={"data": "said", "answer.$": "output.data.n"}
    )
    assert run(document, ScriptedModel(LOOK, '{"n": 4}')).artifacts == {
        "answer": 4,
        "said": {"n": 4},
    }


def test_a_subpipelines_parameters_are_the_declared_variables_that_it_does_not_work_out():
    start = {"id": "in", "type": "entry", "variables": {"copies": 1, "id.$": "vars.note"}}
    inner = refund(start | {"next": "look"}, copies="int", id="any", note="string?", limit="int")
    model = ScriptedModel([call("refund", order="o7")], "Done")
    result = run(agent({"subpipeline": "refund", "const": {"limit": 5}}, subpipelines=inner), model)
    schema = model.requests[0]["tools"][0]["function"]["parameters"]
    assert ([*schema["properties"]], schema["required"]) == (["order", "copies", "note"], ["order"])
    assert model.results() == [{"ok": True, "receipt": "O7"}]
    assert "help/turn[0]/refund/look" in paths(result, "stage_charged")


def test_an_agent_that_is_its_own_tool_meets_the_depth_limit():
    inner = agent({"subpipeline": "again"})
    document = agent({"subpipeline": "again"}, subpipelines={"again": inner})
    result = run(document, ScriptedModel([call("again")]), limits=Limits(gauges={"depth": 30}))
    assert (result.result["meter"], result.meters["llm_calls"]) == ("depth", 31)


@pytest.mark.parametrize(
    ("tool", "variables", "error"),
    [
        (MAIL, {}, ExpressionError),
        (MAIL, {"email": 5}, StageContractError),
        ({"stage": "mail", "vars": {"to": "email"}}, {}, StageContractError),
    ],
)
def test_a_fault_in_the_graphs_own_arguments_fails_before_anything_is_paid(tool, variables, error):
    model = ScriptedModel("Hello")
    with pytest.raises(error, match="to"):
        run(agent(tool), model, variables=variables)
    assert model.requests == []


def test_a_computed_model_is_held_to_the_plan():
    model, document = ScriptedModel("Hello"), agent(**{"model.$": "vars.model"})
    with pytest.raises(PolicyViolationError, match="'dear' is not allowed"):
        run(document, model, variables={"model": "dear"}, policy=Policy(models={"fast"}))
    assert model.requests == []


def test_the_debugger_holds_before_each_turn_and_call_and_shows_its_arguments():
    held = []

    def on_event(event):
        if event["type"] == "paused":
            held.append((event["node"], event["path"], event["vars"].get("query")))
            debugger.resume()

    debugger = StepDebugger(on_event=on_event)
    debugger.set_breakpoints(["help"])
    run(agent("look_up"), ScriptedModel(LOOK, "Done"), debugger=debugger)
    assert held == [
        ("help", "help", None),
        ("help", "help/turn", None),
        ("help", "help/turn[0]/look_up", "a"),
        ("help", "help/turn#2", None),
    ]


async def test_a_large_result_is_written_whole_and_lets_other_runs_have_their_turn():
    big = {"rows": [{"n": n, "é": [b"x", float("nan")]} for n in range(20_000)], 7: "\ud800"}
    end = {"id": "end", "type": "terminal", "artifacts": ["big"]}
    tool, inner = {"subpipeline": "echo", "vars": ["big"]}, {"entry": "end", "nodes": [end]}
    model, told, turns = ScriptedModel([call("echo")], "Done"), {}, 0

    def on_event(event):
        told[event.type] = turns

    document = agent(tool, subpipelines={"echo": inner})
    running = session(document, model, variables={"big": big}, event_handler=on_event)
    task = asyncio.create_task(running.run())
    while not task.done():
        turns += 1
        await asyncio.sleep(0)
    rows = [{"n": n, "é": ["eA==", None]} for n in range(20_000)]
    assert model.results() == [{"big": {"rows": rows, "7": "?"}}]
    assert told["tool_call_completed"] > told["subpipeline_completed"] + 1


@pytest.mark.parametrize(
    "fields",
    [{"schema": {"enum": [0] * 200_000}}, {"tools": [MAIL | {"description": "x" * 10**6}]}],
)
def test_an_outsize_schema_or_tool_is_refused_before_it_is_read(fields):
    model = ScriptedModel("Hello")
    with pytest.raises(StageContractError, match="over 250,000 bytes"):
        run(agent(**fields), model)
    assert model.requests == []
