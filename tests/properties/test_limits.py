"""The limits' promises, on generated graphs."""

from stageflow.document import NODE_CLASSES
from tests.properties import proofs
from tests.properties.search import GRAPHS, search

COMMON = (
    *(f"node: {type}" for type in NODE_CLASSES),
    *("completed", "failed", "ran out of tokens", "ran out of seconds", "ran out of steps"),
    *("a retry", "a caught error", "a cycle turned", "three blocks deep", "a fractional bill"),
    *("stages side by side", "siblings cancelled", "a stage timed out", "a stage asked"),
    *("a cancellation swallowed", "a wait timed out", "a pause", "an argument refused"),
    *("a sleep", "a block's budget met"),
    *("a tool call completed", "a tool call failed"),
)
RARE = (
    *("stopped", "cancelled", "refused by the policy", "a stage outlives the run"),
    *(f"ran out of {meter}" for meter in ("depth", "frame_bytes", "iterations", "expression_cost")),
    *("a ceiling overshot", "overshot with others in flight", "suspended at a wait"),
    *("an output refused", "a tool call declined"),
    *(f"an agent's limit: {limit}" for limit in (None, "max_turns", "budget")),
)


def test_limits_hold_and_change_nothing_else():
    def experiment(trial):
        proofs.limits_hold(trial)
        proofs.limits_change_nothing(trial)

    shares = search(experiment, GRAPHS or 1_000)
    # A generator that stopped reaching these would pass everything.
    assert [state for state in COMMON if shares[state] < 0.03] == []
    assert [state for state in RARE if not shares[state]] == []
