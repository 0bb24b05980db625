"""The variables that one road sees."""

from collections.abc import Iterator, Mapping
from typing import Any, Final

from stageflow.metering.memory import LIGHT, ByteLimiter, Pin
from stageflow.values import MISSING, GrownList, Holder, json_size

_MERGED: Final = 128
"""The most variables that are copied to spare the reads below them a layer."""


class Frame(Holder, Mapping[str, Any]):
    """What a road has written, over its parent's frame, which stands still while it lives.

    So a pass or a branch starts in constant time, and what it wrote is known without a comparison.
    Values are frozen, or grown lists. Writing `MISSING` removes a variable.
    """

    __slots__ = (
        "_layers",
        "base",
        "given",
        "heavy",
        "inherited",
        "memory",
        "outer",
        "own",
        "parent",
        "pin",
        "touched",
        "written",
    )

    # The rest exist only under a limiter. Sizes are as JSON, and each variable brings its comma.
    written: dict[str, int]
    """The bytes of each variable that this frame wrote; 0 if it removed it."""
    heavy: dict[str, int]
    """The footprint of each of those that is not light."""
    pin: Pin
    """Their sums, which are live memory."""
    base: int
    """The bytes of the other variables, and one for the braces."""
    inherited: "Sizes"

    def __init__(
        self,
        memory: ByteLimiter | None,
        parent: "Frame | None",
        given: dict[str, Any],
        inherited: "Sizes | None" = None,
    ) -> None:
        """`given` values, such as a pass's item, are held elsewhere and take no new memory.

        Siblings may share their parent's sizes, as `inherited`.
        """
        self.given = given
        self.own = given.copy()
        self.touched: dict[str, Any] | None = None
        """Where an observer has asked for each write to be noted."""
        self.parent = parent
        self.outer: tuple[dict[str, Any], ...] = (
            () if parent is None else parent._layers or parent.layers()
        )
        self._layers: tuple[dict[str, Any], ...] | None = None
        self.memory = memory
        if memory is not None:
            if inherited is None:
                inherited = Sizes(parent)
            self.inherited = inherited
            self.written = {}
            self.heavy = {}
            self.pin = Pin(memory)
            base = inherited.total
            for name, value in given.items():
                base += json_size(value, memory.limit, memory.sizer) + memory.names[name]
                base -= inherited[name]
            if base >= memory.peak:
                memory.reach(base)
            self.base = base

    def layers(self) -> tuple[dict[str, Any], ...]:
        """All its variables, innermost first. There are few layers however deep the frame is."""
        if self._layers is None:
            own, outer = self.own, self.outer
            if not own:
                self._layers = outer
            elif len(outer) > 1 and len(own) + len(outer[0]) <= _MERGED:
                self._layers = outer[0] | own, *outer[1:]
            else:
                self._layers = own, *outer
        return self._layers

    def find(self, name: str) -> Any:
        """A variable as it is held, or `MISSING`."""
        if name in self.own:
            return self.own[name]
        for layer in self.outer:
            if name in layer:
                return layer[name]
        return MISSING

    def held(self, name: str) -> Any:
        value = self.own[name] if name in self.own else self.find(name)
        if value is MISSING:
            raise KeyError(name)
        return value

    def get(self, name: str, default: Any = None) -> Any:
        value = self.own[name] if name in self.own else self.find(name)
        if type(value) is GrownList:
            return value.whole()
        return default if value is MISSING else value

    def __getitem__(self, name: str) -> Any:
        return _whole(self.held(name))

    def __contains__(self, name: Any) -> bool:
        return self.find(name) is not MISSING

    def __iter__(self) -> Iterator[str]:
        return iter(self.flatten())

    def __len__(self) -> int:
        return len(self.flatten())

    def flatten(self) -> dict[str, Any]:
        variables = self.own.copy()  # in one step, since a host may ask from another thread
        for layer in self.outer:
            variables = layer | variables
        return {name: _whole(value) for name, value in variables.items() if value is not MISSING}

    def write(self, writes: Mapping[str, Any]) -> None:
        """Write all of `writes`. If they pass `frame_bytes`, none shows, and the frame is spent."""
        memory = self.memory
        if memory is not None:
            written, pinned, heavier = self.written, self.pin.size, 0
            for name, value in writes.items():
                if (before := written.get(name)) is None:
                    before = 0
                    self.base -= self.measure(name) if name in self.own else self.inherited[name]
                if value is MISSING:
                    size = written[name] = 0
                else:
                    size = json_size(value, memory.limit, memory.sizer) + memory.names[name]
                    written[name] = size
                pinned += size - before
                if size > LIGHT or before > LIGHT:
                    heavier -= self.heavy.pop(name, 0)
                    self.heavy[name] = memory.footprint(value) if size > LIGHT else 0
                    heavier += self.heavy[name]
            if self.base + pinned > memory.peak:
                memory.reach(self.base + pinned)
            if pinned != self.pin.size or heavier:
                self.pin.add(pinned - self.pin.size, heavier)
        self.own |= writes
        self._layers = None
        if self.touched is not None:
            self.touched.update(writes)

    def changes(self) -> dict[str, Any]:
        """What has been written since the frame was made."""
        given = self.given
        return {k: v for k, v in self.own.items() if k not in given or given[k] is not v}

    def measure(self, name: str) -> int:
        """The bytes of a variable as this frame has it; 0 if it is unset."""
        frame: Frame | None = self
        while frame is not None and frame.memory is not None:
            if name in frame.written:
                return frame.written[name]
            if name in frame.own:
                return (
                    json_size(frame.own[name], sizer=frame.memory.sizer) + frame.memory.names[name]
                )
            if name in frame.inherited:
                return frame.inherited[name]
            frame = frame.parent
        return 0

    def try_write(self, writes: Mapping[str, Any]) -> None:
        """Write, or raise `BudgetExceeded` and leave the frame fit for use."""
        trial = Frame(self.memory, self, {})
        trial.write(writes)
        trial.close()
        self.write(writes)

    def close(self) -> None:
        """The frame's road has ended, and what it wrote is no longer live."""
        if self.memory is not None:
            self.pin.release()


def _whole(value: Any) -> Any:
    return value.whole() if type(value) is GrownList else value


class Sizes(dict[str, int]):
    """The bytes of a frame that stands still, and of each variable that has been asked about."""

    __slots__ = ("frame", "total")

    def __init__(self, frame: Frame | None) -> None:
        self.frame = frame
        self.total = 1 if frame is None else frame.base + frame.pin.size

    def __missing__(self, name: str) -> int:
        size = self[name] = 0 if self.frame is None else self.frame.measure(name)
        return size
