"""Running experiments on as many generated graphs as are asked for."""

import os
from collections import Counter

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from tests.properties.proofs import Case, Trial
from tests.properties.shares import reached

SEED = int(os.environ.get("STAGEFLOW_PROOF_SEED", 0))
GRAPHS = int(os.environ.get("STAGEFLOW_PROOF_GRAPHS", 0))
"""In place of each test's quick share. A long search reports a failure without shrinking it."""

CASES = st.binary(min_size=608, max_size=608).map(lambda tape: Case(tape[96:], tape[:96]))


def search(experiment, graphs, shrink=not GRAPHS, number=SEED):
    """Put `graphs` graphs through `experiment`. Gives the share of them that reached each state."""
    states, distinct = Counter(), set()

    @seed(number)
    @settings(
        max_examples=graphs,
        phases=[Phase.generate, Phase.shrink] if shrink else [Phase.generate],
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    @given(CASES)
    def attempt(case):
        trial = Trial(case)
        try:
            experiment(trial)
        except AssertionError as error:
            error.add_note(f"graph: {trial.document}\nsetting: {trial.runs[-1].setting}")
            error.add_note(f"tapes: {case.graph.hex()} {case.conditions.hex()}")
            raise
        distinct.add(hash(repr(trial.document)))
        states.update(["graphs", *reached(trial)], runs=len(trial.runs))

    attempt()
    tried, runs = states.pop("graphs"), states.pop("runs")
    print(f"\n{tried} graphs ({len(distinct)} distinct), {runs} runs, seed {number}")
    for state, count in sorted(states.items()):
        print(f"{count / tried:7.1%}  {state}")
    return Counter({state: count / tried for state, count in states.items()})
