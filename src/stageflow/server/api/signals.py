"""Learning that the process is to end, beside whichever ASGI server has its signals."""

import asyncio
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType


@contextmanager
def on_exit_signal(callback: Callable[[], None]) -> Iterator[None]:
    """ASGI has no event for it: a server waits for open requests before it ends a lifespan."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.enter_context(_before_handler(number, callback))
        yield


@contextmanager
def _before_handler(number: int, callback: Callable[[], None]) -> Iterator[None]:
    loop, theirs = asyncio.get_running_loop(), signal.getsignal(number)
    if not callable(theirs):  # the signal is ignored, or ends the process at once
        yield
        return

    def ours(number: int, frame: FrameType | None) -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(callback)
        theirs(number, frame)

    signal.signal(number, ours)
    try:
        yield
    finally:
        if signal.getsignal(number) is ours:
            signal.signal(number, theirs)
