import asyncio
import time

import pytest

from stageflow import (
    BaseStage,
    InputSpec,
    Limits,
    PayloadValidationError,
    Pipeline,
    RegistryError,
    Session,
    get_stage,
    get_stages,
    register_stage,
)
from stageflow.testing import SpecViolation, isolated_stages, run_stage
from tests.support.virtual_time import run_virtual


class Lookup(BaseStage):
    """
    arguments:
      rows: {type: int, default: 2}
      spend: {type: int, default: 1}
      give: {type: any, default: {found: [a]}}
      fail: {type: bool, optional: true}
    outputs:
      found: list<string>
      note: {type: string, optional: true}
    reserve: {rows: args.rows}
    """

    async def run(self):
        self.emit("looking", {"rows": self.arguments["rows"]})
        self.charge(rows=self.arguments["spend"], unreserved=5)
        if self.arguments.get("fail"):
            raise ConnectionError("down")
        self.set_outputs(self.arguments["give"])


class Ask(BaseStage):
    allowed_inputs = (InputSpec("answer", payload_schema={"text": str}),)

    async def run(self):
        replies = [await self.wait_input("answer", self.arguments.get("patience")) for _ in "ab"]
        self.set_outputs({"said": [reply and reply["payload"]["text"] for reply in replies]})


def run(*arguments, **options):
    return run_virtual(run_stage(*arguments, **options))


def test_a_result_has_the_stages_outputs_events_and_bill():
    before = get_stages()
    result = run(Lookup)
    assert (result.status, result.outputs) == ("completed", {"found": ["a"]})
    assert [(event.type, event.payload) for event in result.events] == [("looking", {"rows": 2})]
    assert (result.meters, result.reserved) == ({"rows": 1, "unreserved": 5}, {"rows": 2})
    assert get_stages() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"spend": 3}, "charged 3 rows, above its reservation of 2"),
        ({"give": {}}, "output 'found' is missing"),
        ({"give": {"found": [], "more": 1}}, "output 'more' is not in the spec"),
        ({"give": {"found": [1]}}, r"output 'found'\[0\]: expected string, got int"),
        ({"row": 1}, "argument 'row' is not in the spec"),
        ({"rows": "1"}, "argument 'rows': expected int, got str"),
    ],
)
def test_a_stage_is_held_to_its_spec(arguments, message):
    with pytest.raises(SpecViolation, match=message):
        run(Lookup, arguments)


def test_a_pure_stage_may_not_cost_anything():
    with pytest.raises(SpecViolation, match="marked pure"):
        run(type("Pure", (Lookup,), {"pure": True}))


def test_an_error_is_raised_unless_it_is_expected():
    with pytest.raises(ConnectionError):
        run(Lookup, {"fail": True})
    result = run(Lookup, {"fail": True}, raises=OSError)
    assert (result.status, str(result.error), result.meters["rows"]) == ("failed", "down", 1)
    with pytest.raises(SpecViolation, match="did not raise OSError"):
        run(Lookup, raises=OSError)
    with pytest.raises(SpecViolation, match="above its reservation"):
        run(Lookup, {"fail": True, "spend": 3}, raises=OSError)


def test_limits_apply():
    result = run(Lookup, limits=Limits(counters={"rows": 1}))
    assert (result.status, result.outputs, result.meters) == ("budget_exceeded", {}, {})


def test_services_secrets_and_host_objects_reach_the_stage():
    class Echo(BaseStage):
        async def run(self):
            key_length = len(self.secret("KEY"))
            self.set_outputs({"got": [self.services["db"], self.arguments["x"], key_length]})

    db, x = object(), object()
    result = run(Echo, {"x": x}, services={"db": db}, secrets={"KEY": "hunter2"})
    assert result.outputs == {"got": [db, x, 7]}


def test_inputs_answer_in_order_and_a_question_left_over_times_out():
    answers = [{"type": "answer", "payload": {"text": text}} for text in ("yes", "no")]
    assert run(Ask, inputs=answers).outputs == {"said": ["yes", "no"]}
    result = run(Ask, {"patience": 60}, inputs={"answer": {"text": "yes"}})
    assert result.outputs == {"said": ["yes", None]}


def test_a_missing_or_malformed_answer_fails_the_test_and_does_not_hang():
    with pytest.raises(SpecViolation, match="no answer for 'answer'"):
        run(Ask)
    with pytest.raises(PayloadValidationError):
        run(Ask, inputs={"answer": {"text": 1}})


def test_one_class_can_be_tested_twice_at_once():
    async def both():
        return await asyncio.gather(*(run_stage(Lookup, {"spend": n}) for n in (1, 2)))

    assert [result.meters["rows"] for result in asyncio.run(both())] == [1, 2]


def test_a_double_stands_in_only_inside_the_block_even_for_a_pipeline_that_has_run():
    class Double(BaseStage):
        async def run(self):
            self.set_outputs({"value": "double"})

    node = {"id": "a", "type": "stage", "stage": "IncrementStage", "outputs": {"value": "n"}}
    pipeline = Pipeline.from_dict({"entry": "a", "nodes": [node]})

    def value():
        return asyncio.run(Session("run", pipeline).run()).context.vars["n"]

    assert value() == 1
    with isolated_stages(IncrementStage=Double):
        assert value() == "double"
    assert value() == 1


def test_registrations_inside_the_block_are_undone_after_an_error_too():
    before = get_stages()
    with pytest.raises(RegistryError, match="already registered"), isolated_stages():
        register_stage("TestingNew")(type("New", (BaseStage,), {}))
        double = register_stage("LogStage")(type("Double", (BaseStage,), {}))
        assert get_stage("LogStage") is double
        register_stage("LogStage")(double)
    assert get_stages() == before


def test_a_module_first_imported_inside_a_block_keeps_its_stages(tmp_path, monkeypatch):
    source = "import stageflow\n@stageflow.stage\ndef late_comer() -> int: return 1"
    (tmp_path / "late_stages.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)

    def double() -> int:
        return 2

    with isolated_stages():
        __import__("late_stages")
        with isolated_stages(late_comer=double):
            assert asyncio.run(run_stage("late_comer")).outputs == {"result": 2}
    assert asyncio.run(run_stage("late_comer")).outputs == {"result": 1}


def test_a_stage_that_blocks_the_event_loop_is_named():
    async def dawdle() -> None:
        time.sleep(0.15)

    with pytest.warns(RuntimeWarning, match="dawdle blocked the event loop"):
        asyncio.run(run_stage(dawdle))
