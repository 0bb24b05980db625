"""How a server's own process gets its memory back."""

import ctypes
import gc
import platform
import time
from collections.abc import Sized
from typing import Final

_OBJECTS_IN_A_RUN: Final = 400
_FULL_SHARE: Final = 0.002
"""Of the time. Reading one large body would otherwise bring on ten, each longer than the last."""
_LONGEST_PAUSE_SECONDS: Final = 5.0
_NEVER: Final = 2**31 - 1
_M_ARENA_MAX: Final = -8


def share_one_heap() -> None:
    """glibc gives each thread a heap, and each would stay the size of the largest body it read."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def pace_collections(runs: Sized) -> None:
    """A garbage collection stops every tenant."""
    gc.freeze()  # or each full collection would walk every imported module, for tens of ms
    began = full_due = 0.0

    def pace(phase: str, info: dict[str, int]) -> None:
        nonlocal began, full_due
        if phase == "start":
            began = time.thread_time()
            return
        now = time.monotonic()
        if info["generation"] == 2:
            full_due = now + min((time.thread_time() - began) / _FULL_SHARE, _LONGEST_PAUSE_SECONDS)
        # Runs free themselves. At a fixed pace, collections would only walk those in flight.
        gc.set_threshold(5_000 + _OBJECTS_IN_A_RUN * len(runs), 2, 5 if now > full_due else _NEVER)

    gc.callbacks.append(pace)
