import asyncio
from types import SimpleNamespace

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from stageflow import BaseStage, Context, Limits, MemoryStore, Pipeline, Policy, Session, otel
from stageflow.llm import LlmError
from stageflow.testing import isolated_stages
from tests.agents import kit
from tests.support.agents import ScriptedModel, call
from tests.support.model_server import answer, ask


class Query(BaseStage):
    """reserve: {rows: 10}"""

    async def run(self):
        await asyncio.sleep(0)
        with self.services["tracer"].start_as_current_span(f"sql for {self.stage_id}"):
            await asyncio.sleep(0)
        if "error" in self.arguments:
            raise ValueError(f"{self.arguments['error']} {self.secret('KEY')}")
        self.charge(rows=3)


@pytest.fixture
def telemetry():
    exporter, reader, provider = InMemorySpanExporter(), InMemoryMetricReader(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    otel.instrument(provider, MeterProvider([reader]))

    def points(name):
        [scope] = reader.get_metrics_data().resource_metrics[0].scope_metrics
        [metric] = [metric for metric in scope.metrics if metric.name == name]
        return {tuple(p.attributes.values()): p.value for p in metric.data.data_points}

    def session(*nodes, subpipelines=None, **options):
        document = {"entry": nodes[0]["id"], "nodes": [*nodes], "subpipelines": subpipelines or {}}
        return Session(
            "run-1",
            Pipeline.from_dict(document),
            Context(vars={"private": "a customer's words"}),
            services={"tracer": provider.get_tracer("host")},
            secrets={"KEY": "hunter2-hunter2"},
            **options,
        )

    with isolated_stages(OtelQuery=Query):
        yield SimpleNamespace(spans=exporter.get_finished_spans, points=points, session=session)
    otel.uninstrument()


def query(node_id, **more):
    return {"id": node_id, "type": "stage", "stage": "OtelQuery", **more}


def ancestries(spans):
    by_id = {span.context.span_id: span for span in spans}

    def ancestry(span):
        return f"{ancestry(by_id[span.parent.span_id])} > {span.name}" if span.parent else span.name

    return sorted(ancestry(span).removeprefix("stageflow.run > ") for span in spans)


def test_spans_nest_as_the_graph_does_across_branches(telemetry):
    session = telemetry.session(
        {"id": "fan", "type": "parallel", "branches": ["a", "each"], "next": "end"},
        query("a"),
        {"id": "each", "type": "map", "items": "[1, 2]", "mode": "parallel", "body": "call"},
        {"id": "call", "type": "subpipeline", "subpipeline_id": "child"},
        {"id": "end", "type": "terminal"},
        subpipelines={"child": {"entry": "b", "nodes": [query("b")]}},
    )
    asyncio.run(session.run())
    each_pass = ["fan > each > call", "fan > each > call > b", "fan > each > call > b > sql for b"]
    assert ancestries(telemetry.spans()) == sorted(
        ["stageflow.run", "fan", "fan > a", "fan > a > sql for a", "fan > each", "end"]
        + each_pass * 2
    )
    spans = {span.attributes.get("stageflow.node.path"): span for span in telemetry.spans()}
    for path, span in spans.items():
        if span.name == "b":
            assert span.parent.span_id == spans[path.removesuffix("/b")].context.span_id
            assert span.attributes["stageflow.meter.rows"] == 3
    run = telemetry.spans()[-1].attributes
    assert (run["stageflow.run.id"], run["stageflow.status"]) == ("run-1", "completed")
    assert run["stageflow.meter.rows"] == 9
    usage = telemetry.points("stageflow.usage")
    assert (usage["rows", "OtelQuery"], usage["steps",]) == (9, session.meters["steps"])


def test_a_failure_shows_its_class_and_cost_but_no_value_or_secret(telemetry):
    retry = [{"error_equals": ["*"], "max_attempts": 2, "interval_seconds": 0}]
    node = query("a", arguments={"vars": {"error": "private"}}, retry=retry)
    with pytest.raises(ValueError, match="customer"):
        asyncio.run(telemetry.session(node).run())
    ours = [span for span in telemetry.spans() if not span.name.startswith("sql")]
    assert all(s.attributes["error.type"] == "ValueError" and not s.status.is_ok for s in ours)
    assert sum(s.attributes["stageflow.meter.rows"] for s in ours if s.name == "a") == 20
    exported = "".join(span.to_json() for span in telemetry.spans())
    assert "customer" not in exported and "hunter2" not in exported
    assert telemetry.points("stageflow.runs") == {("failed",): 1}


def test_a_budget_stop_is_the_runs_status(telemetry):
    asyncio.run(telemetry.session(query("a"), limits=Limits({"rows": 5})).run())
    assert telemetry.spans()[-1].attributes["stageflow.status"] == "budget_exceeded"


def test_a_run_that_waits_is_counted_once(telemetry):
    async def scenario():
        store = MemoryStore()
        wait = {"id": "w", "type": "wait", "input": "go"}
        await telemetry.session(query("a", next="w"), wait, store=store).run()
        resumed = await Session.restore(store, "run-1", policy=Policy())
        await resumed.input("go", {})
        return await resumed.run()

    assert asyncio.run(scenario()).status == "completed"
    usage = telemetry.points("stageflow.usage")
    assert (usage["rows", "OtelQuery"], usage["steps",]) == (3, 2)
    assert telemetry.points("stageflow.runs") == {("completed",): 1}


def test_a_run_that_is_topped_up_counts_each_step_once(telemetry):
    async def scenario():
        store, nodes = MemoryStore(), [{"id": "a", "type": "entry", "next": "end"}]
        nodes.append({"id": "end", "type": "terminal"})
        await telemetry.session(*nodes, store=store, limits=Limits({"steps": 1})).run()
        return await (await Session.restore(store, "run-1", policy=Policy())).run()

    assert asyncio.run(scenario()).meters["steps"] == 2
    assert telemetry.points("stageflow.usage")["steps",] == 2


def test_nothing_is_traced_once_it_is_off(telemetry):
    otel.uninstrument()
    asyncio.run(telemetry.session({"id": "end", "type": "terminal"}).run())
    assert telemetry.spans() == ()


def test_a_model_call_is_a_span_with_its_counts_and_none_of_its_text(telemetry):
    ask(answer("Hello"))
    call, node, _ = telemetry.spans()
    assert (call.name, call.kind.name, call.parent) == ("chat small", "CLIENT", node.context)
    assert dict(call.attributes) == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "small",
        "gen_ai.request.max_tokens": 100,
        "gen_ai.response.finish_reasons": ("stop",),
        "gen_ai.usage.input_tokens": 30,
        "gen_ai.usage.output_tokens": 12,
        "gen_ai.usage.cache_read.input_tokens": 0,
        "server.address": "127.0.0.1",
    }


def test_a_failed_model_call_has_its_errors_class_and_no_message(telemetry):
    ask(400, raises=LlmError)
    call = telemetry.spans()[0]
    assert (call.attributes["error.type"], call.status.is_ok) == ("LlmError", False)
    assert (call.events, call.status.description) == ((), None)


def test_a_call_is_the_same_under_the_clients_own_instrumentation():
    from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor

    instrumentor = OpenAIInstrumentor()
    instrumentor.instrument(tracer_provider=TracerProvider())
    try:
        assert instrumentor.is_instrumented_by_opentelemetry
        result, _ = ask(answer("Hi", tokens=(5, 2)))
    finally:
        instrumentor.uninstrument()
    assert (result.outputs["text"], result.meters["tokens"]) == ("Hi", 7)


def test_an_agents_turns_and_calls_are_spans_inside_its_own(telemetry):
    kit.run(kit.agent("look_up"), ScriptedModel([call("look_up", query="a")], "Done"))
    inside = [line for line in ancestries(telemetry.spans()) if line.startswith("help >")]
    assert inside == ["help > look_up", *["help > turn"] * 2, *["help > turn > chat scripted"] * 2]
