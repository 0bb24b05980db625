from collections import Counter

from tests.fuzz.cel_fuzzer import Generator, check


def test_mangled_text_is_refused_or_runs():
    generator = Generator(1)
    outcomes = Counter(check(generator.mangled()) for _ in range(2000))
    assert outcomes["refused"] > 500 and outcomes["value"] > 20


def test_generated_expressions_give_a_value_or_our_own_error():
    generator = Generator(2)
    outcomes = Counter(check(generator.expression(4)) for _ in range(2000))
    assert outcomes["value"] > 400 and outcomes["error"] > 400 and not outcomes["refused"]
