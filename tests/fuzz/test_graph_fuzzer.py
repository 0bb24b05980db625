from collections import Counter

from tests.fuzz.graph_fuzzer import Generator, documents, runs, types


def outcomes(trial, count):
    generator = Generator(1)
    return Counter(trial(generator) for _ in range(count))


def test_a_mangled_document_is_read_or_refused():
    seen = outcomes(documents, 800)
    assert seen["read"] > 50 and seen["refused"] > 300


def test_types_agree_with_a_naive_checker():
    seen = outcomes(types, 1500)
    assert seen["fits"] > 200 and seen["differs"] > 200


def test_a_finished_run_lies_inside_its_estimate():
    assert outcomes(runs, 600)["finished"] > 60
