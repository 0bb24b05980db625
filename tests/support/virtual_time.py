"""An event loop whose clock jumps to the next timer in place of waiting for it."""

import asyncio
import selectors


class Deadlock(AssertionError):
    """Every task waits, and no timer is set."""


class _Selector(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        if timeout is None:
            raise Deadlock("nothing is left that could wake the loop")
        self.now += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    """Does no I/O. Each look at the clock takes `tick` seconds, so busy loops use time too."""

    def __init__(self, tick):
        self._virtual = _Selector()
        self._tick = tick
        super().__init__(self._virtual)

    def time(self):
        self._virtual.now += self._tick
        return self._virtual.now


def run_virtual(coroutine, tick=1e-6):
    with asyncio.Runner(loop_factory=lambda: VirtualLoop(tick)) as runner:
        return runner.run(coroutine)
