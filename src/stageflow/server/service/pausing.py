"""Pausing work that runs on a thread and was not written to pause.

A thread that computes slows every other: each time one of them wants the interpreter back, after
a read or a query, it has to wait for the switch interval.
"""

import sys
import time
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def in_pieces(
    work: Callable[..., T],
    piece_seconds: float | None,
    after_piece: Callable[[float], None],
    *arguments: Any,
) -> T:
    """Call `work`, and on the same thread `after_piece` with the processor time of each piece.

    A piece ends at the first call of a Python function after `piece_seconds`. Hearing of every
    call makes Python code about twice as slow, so with `None` all the work is one piece.
    """
    due, began, before = time.monotonic() + (piece_seconds or 0), time.thread_time(), sys.gettrace()

    def on_call(*_: object) -> None:
        nonlocal due, began
        if time.monotonic() > due:
            after_piece(time.thread_time() - began)
            due, began = time.monotonic() + (piece_seconds or 0), time.thread_time()

    sys.settrace(on_call if piece_seconds else before)
    try:
        return work(*arguments)
    finally:
        sys.settrace(before)
        after_piece(time.thread_time() - began)
