"""Models that a graph chooses by name: who may, and what each bills."""

import asyncio

import pytest

from stageflow import Context, Limits, Pipeline, Policy, PolicyViolationError, Session, check
from stageflow.config import ConfigError, load_config
from stageflow.llm import ChatStage, LlmError, LlmUnavailable, NamedModels
from stageflow.testing import run_stage
from tests.support.model_server import (
    DONE,
    DROP,
    HANG,
    HELLO,
    RESERVED,
    answer,
    ask,
    chat_session,
    finish,
    model_at,
    model_server,
    text,
    usage,
)

FAST = {**HELLO, "model": "fast"}
METERS = ("fast_input_tokens", "fast_cached_tokens", "fast_output_tokens")
INPUT = RESERVED - 100


def parts(meters):
    return tuple(meters.get(meter, 0) for meter in METERS)


@pytest.mark.parametrize(
    ("ending", "billed"),
    [
        (usage(30, 12), (30, 0, 12)),
        (usage(30, 12, prompt_tokens_details={"cached_tokens": 20}), (10, 20, 12)),
        (usage(30, 12, prompt_cache_hit_tokens=30), (0, 30, 12)),
        (usage(30, 12, prompt_tokens_details={"cached_tokens": 99}), (0, 30, 12)),
        (usage(30, 12, prompt_tokens_details={"cached_tokens": -5}), (30, 0, 12)),
        (usage(30, 12, prompt_tokens_details=None, total_tokens=50), (30, 0, 20)),
        (usage(0, 0), (3, 0, 1)),
    ],
)
def test_its_three_meters_add_up_to_the_tokens(ending, billed):
    result, _ = ask([text("Hello"), finish(), ending, DONE], FAST)
    assert (parts(result.meters), result.meters["tokens"]) == (billed, sum(billed))
    assert (parts(result.reserved), result.reserved["tokens"]) == ((INPUT, INPUT, 100), RESERVED)


@pytest.mark.parametrize(
    ("script", "billed"), [([text("a"), DROP], (INPUT, 0, 100)), (429, (0, 0, 0))]
)
def test_a_failed_call_costs_its_input_once_or_not_at_all(script, billed):
    result, _ = ask(script, FAST, raises=LlmError)
    assert (parts(result.meters), result.meters.get("tokens", 0)) == (billed, sum(billed))


def test_a_call_that_is_never_sent_costs_nothing():
    result, _ = ask(answer("a"), {**FAST, "schema": {"type": 3}}, raises=ValueError)
    assert not any(result.meters.values())


@pytest.mark.parametrize(("meter", "most"), list(zip(METERS, (INPUT, INPUT, 100), strict=True)))
def test_a_limit_on_any_of_them_binds_before_the_call(meter, most):
    result, requests = ask(answer("a"), FAST, limits=Limits({meter: most - 1}))
    assert (result.status, requests) == ("budget_exceeded", [])
    assert ask(answer("a"), FAST, limits=Limits({meter: most}))[0].status == "completed"


@pytest.mark.parametrize(("cached", "dearer"), [(None, 2), ("1", 2), ("3", 3), ("0", 2)])
def test_its_hold_prices_the_input_once_at_the_dearer_price(cached, dearer):
    prices = {"fast_input_tokens": "2", "fast_output_tokens": "5"}
    prices |= {"fast_cached_tokens": cached} if cached else {}
    most = INPUT * dearer + 100 * 5
    for ceiling, status in ((most, "completed"), (most - 1, "budget_exceeded")):
        limits = Limits({"cost": ceiling}, prices=prices)
        assert ask(answer("a"), FAST, limits=limits)[0].status == status


def test_its_stream_is_cut_at_the_output_that_was_reserved():
    limits = Limits({"fast_output_tokens": 100})
    result, _ = ask([*[text("word ")] * 150, HANG], FAST, limits=limits)
    assert (result.outputs["text"], parts(result.meters)) == ("word " * 100, (INPUT, 0, 100))


def test_the_unnamed_model_bills_none_of_them():
    assert ask(answer("a"))[0].meters == {"tokens": 42, "llm_calls": 1}


@pytest.mark.parametrize("name", ["private", "model", "models", ""])
def test_a_model_that_the_host_only_keeps_is_out_of_reach(name):
    with model_server(answer("a")) as server:
        model = model_at(server.url)
        for models in ({name: model}, NamedModels({"fast": model})):
            services = {"model": model, "private": model, "models": models}
            call = run_stage(
                ChatStage, {**HELLO, "model": name}, services=services, raises=LlmUnavailable
            )
            assert not any(asyncio.run(call).meters.values())
    assert server.requests == []


@pytest.mark.parametrize("name", ["big", "absent"])
def test_a_model_outside_the_plan_ends_the_run_whatever_would_catch_it(name):
    call = {
        "id": "ask",
        "type": "stage",
        "stage": "ChatStage",
        "arguments": {"const": HELLO, "vars": {"model": "choice"}},
        "retry": [{"error_equals": ["*"], "interval_seconds": 0}],
    }
    guard = {
        "id": "t",
        "type": "try",
        "body": "ask",
        "except": [{"error_equals": ["*"], "next": "end"}],
    }
    nodes = [guard, call, {"id": "end", "type": "terminal"}]
    with model_server(answer("a")) as server:
        session = Session(
            "run",
            Pipeline.from_dict({"entry": "t", "nodes": nodes}),
            Context({"choice": name}),
            policy=Policy(models=["fast"]),
            services={"models": NamedModels({"big": model_at(server.url)})},
        )
        with pytest.raises(PolicyViolationError, match=f"model '{name}' is not allowed"):
            asyncio.run(session.run())
    assert (server.requests, session.meters.get("llm_calls", 0)) == ([], 0)


def asking(*choices):
    nodes = [
        {"id": f"n{n}", "type": "stage", "stage": "ChatStage", "next": f"n{n + 1}"}
        | {"arguments": {"const": {**HELLO, **choice}}}
        for n, choice in enumerate(choices)
    ]
    return {"entry": "n0", "nodes": [*nodes, {"id": f"n{len(nodes)}", "type": "terminal"}]}


def test_a_written_name_outside_the_plan_is_refused_at_validation():
    document = asking({"model": "fats"}, {"model": "fast"}, {"model": None}, {})
    [problem] = check(document, Policy(models=["fast"]))
    assert (problem.code, problem.pointer) == (
        "model_not_allowed",
        "/nodes/0/arguments/const/model",
    )
    assert "fast" in problem.hint and check(document, Policy()) == []


@pytest.mark.parametrize("policy", [Policy(), Policy(models=["fast"])])
def test_an_estimate_has_what_a_named_model_reserves(policy):
    meters = Pipeline.from_dict(asking(FAST, FAST, {})).estimate(policy).meters
    assert [meters[meter].at_most for meter in METERS] == [2 * INPUT, 2 * INPUT, 200]


def test_a_computed_name_leaves_each_allowed_model_unbounded():
    pipeline = Pipeline.from_dict(asking({"model.$": "vars.choice"}))
    assert pipeline.estimate(Policy(models=["fast"])).meters["fast_output_tokens"].at_most is None


def test_invented_names_cannot_multiply_an_estimates_work():
    pipeline = Pipeline.from_dict(asking(*({"model": f"m{n}"} for n in range(100))))
    assert len(pipeline.estimate().meters) < 60


def test_with_no_default_model_the_error_names_those_that_the_plan_allows():
    models = NamedModels(dict.fromkeys(("fast", "dear"), model_at("http://127.0.0.1/v1")))
    policy = Policy(models=["fast"])
    session = chat_session({"models": models}, policy=policy, arguments={"const": HELLO})
    with pytest.raises(LlmUnavailable, match=r"no default model; set `model` to fast\n"):
        asyncio.run(session.run())


def test_a_policy_keeps_its_models_as_data():
    policy = Policy.from_dict({"models": ["fast"]})
    assert Policy.from_dict(policy.to_dict()) == policy != Policy()


def configured(tmp_path, toml):
    (file := tmp_path / "stageflow.toml").write_text(toml)
    config = load_config(file)
    config.load_stages()
    return config


def test_each_name_in_the_file_has_its_own_endpoint_and_key(tmp_path, monkeypatch):
    monkeypatch.setenv("FAST_KEY", "sk-fast-0123456789")
    with model_server(answer("usual")) as usual, model_server(answer("quick")) as fast:
        config = configured(
            tmp_path,
            f"""
            model = {{base_url = "{usual.url}", name = "large"}}
            models.fast = {{base_url = "{fast.url}", name = "mini", secret = "FAST_KEY"}}
            plans.basic.models = ["fast"]
            prices.fast_cached_tokens = "0.1"
            """,
        )
        policy = config.plan("basic").policy
        for arguments in (HELLO, FAST):
            session = chat_session(config.services(), policy=policy, arguments={"const": arguments})
            asyncio.run(session.run())
    assert [request["model"] for request in (*usual.requests, *fast.requests)] == ["large", "mini"]
    keys = [sent["Authorization"] for sent in (*usual.headers, *fast.headers)]
    assert keys == ["Bearer unused", "Bearer sk-fast-0123456789"]
    assert config.secrets() == {"FAST_KEY": "sk-fast-0123456789"}


TABLE = '{base_url = "http://127.0.0.1/v1", name = "m"}'


@pytest.mark.parametrize("table", ["model", "models.fats"])
def test_a_plan_that_lists_no_models_refuses_a_name_that_the_host_lacks(tmp_path, table):
    policy = configured(tmp_path, f"{table} = {TABLE}\n[plans.p]").plan("p").policy
    (error,) = Pipeline.from_dict(asking(FAST)).collect_errors(policy)
    assert "model 'fast' is not allowed" in error


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ('models = ["fast"]', "models: expected a table"),
        ('models.base_url = "x"', "models.base_url: expected a table"),
        ('models.fast.name = "m"', "models.fast.base_url is missing"),
        ("models.fast.secret = 1", "models.fast.secret: expected a string"),
        (f'models."a b" = {TABLE}', "cannot name a model"),
        (f'models.fast = {TABLE}\nplans.p.models = ["fats"]', "plans.p.models: no model 'fats'"),
        (f'models.fast = {TABLE}\nprices.fast_input_token = "1"', "mean 'fast_input_tokens'"),
    ],
)
def test_a_slip_in_the_file_is_refused_by_its_key(tmp_path, toml, message):
    with pytest.raises(ConfigError, match=message):
        configured(tmp_path, toml)
