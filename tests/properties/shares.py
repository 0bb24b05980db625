"""Which of the interesting states a graph's runs reached."""

from tests.properties.trace import ENDS_OF_STAGE

_BY_EVENT = {
    "node_retry": "a retry",
    "try_caught": "a caught error",
    "stage_timeout": "a stage timed out",
    "stage_skipped": "a skipped stage",
    "waiting_for_input": "a stage asked",
    "wait_timed_out": "a wait timed out",
    "sleep_completed": "a sleep",
    "session_paused": "a pause",
    "session_suspended": "suspended at a wait",
    "parallel_cancelled": "siblings cancelled",
    "map_cancelled": "siblings cancelled",
}


def reached(trial):
    routines = [trial.document, *trial.document["subpipelines"].values()]
    states = {f"node: {node['type']}" for routine in routines for node in routine["nodes"]}
    for trace in trial.runs:
        states |= trace.seen | _of_events(trace) | _of_attempts(trace) | {_ending(trace)}
    return states


def _ending(trace):
    status, result = trace.ending[:2]
    if status == "budget_exceeded":
        return f"ran out of {result['meter']}"
    return "refused by the policy" if "PolicyViolation" in str(result) else status


def _of_events(trace):
    states = {_BY_EVENT[event.type] for event in trace.of_type(*_BY_EVENT)}
    states |= {f"a tool call {e.payload['status']}" for e in trace.of_type("tool_call_completed")}
    states |= {f"an agent's limit: {e.payload['limit']}" for e in trace.of_type("agent_completed")}
    paths = [event.path.replace("%2F", "") for event in trace.of_type(*ENDS_OF_STAGE)]
    errors = str([trace.ending, *(e.payload for e in trace.of_type("stage_failed", "try_caught"))])
    facts = {
        "a cycle turned": any("#" in path for path in paths),
        "three blocks deep": any(path.count("/") >= 3 for path in paths),
        "a fractional bill": isinstance(trace.meters.get("tokens"), float),
        "topped up": trace.setting.top_ups and trace.of_type("budget_exceeded"),
        "a block's budget met": trace.met_a_budget,
        "completed after a retry": trace.retried and trace.ending.status == "completed",
        "an argument refused": "argument '" in errors,
        "an output refused": "output '" in errors,
        "a stage was not repeatable": any(
            "not repeatable" in event.payload["error"] for event in trace.of_type("stage_failed")
        ),
    }
    return states | {state for state, is_so in facts.items() if is_so}


def _of_attempts(trace):
    facts = {
        "a stage cancelled": any(attempt.cancelled for attempt in trace.attempts),
        "a cancellation swallowed": any(attempt.lingered for attempt in trace.attempts),
        "a ceiling overshot": trace.crossings,
        "overshot with others in flight": any(len(each) > 1 for each in trace.crossings.values()),
    }
    return {state for state, is_so in facts.items() if is_so}
