"""The variables that one road sees."""

from collections.abc import Iterator, Mapping
from typing import Any

from stageflow.metering.scale import Scale
from stageflow.values import MISSING, json_size


class Frame(Mapping[str, Any]):
    """What a road has written, over its parent's frame, which stands still while it lives.

    So a pass or a branch starts in constant time, and what it wrote is known without a comparison.
    Values are frozen. Writing `MISSING` removes a variable.
    """

    __slots__ = ("own", "parent", "pinned", "scale", "size", "sizes", "written")

    size: int
    """Bytes as JSON. Each variable brings its comma, so the braces count as one."""
    sizes: dict[str, int]
    """The bytes of each variable, own or inherited, that has been asked about; 0 if unset."""
    written: dict[str, int]
    """The same, for those that this frame wrote. Their sum, `pinned`, is live memory."""

    def __init__(self, scale: Scale | None, parent: "Frame | None", given: dict[str, Any]) -> None:
        """`given` values, such as a pass's item, are held elsewhere and take no new memory."""
        self.own = given
        self.parent = parent
        self.scale = scale
        if scale is not None:
            self.sizes = sizes = {}
            self.written = {}
            self.pinned = 0
            total = 1 if parent is None else parent.size
            for name, value in given.items():
                size = sizes[name] = json_size(value, scale.limit, scale.texts) + scale.names[name]
                total += size
                if parent is not None:
                    total -= parent.sizes[name] if name in parent.sizes else parent.measure(name)
            if total >= scale.peak:
                scale.reach(total)
            self.size = total

    def get(self, name: str, default: Any = None) -> Any:
        frame: Frame | None = self
        while frame is not None:
            if name in frame.own:
                value = frame.own[name]
                return default if value is MISSING else value
            frame = frame.parent
        return default

    def __getitem__(self, name: str) -> Any:
        value = self.own[name] if name in self.own else self.get(name, MISSING)
        if value is MISSING:
            raise KeyError(name)
        return value

    def __contains__(self, name: Any) -> bool:
        return self.get(name, MISSING) is not MISSING

    def __iter__(self) -> Iterator[str]:
        return iter(self.flatten())

    def __len__(self) -> int:
        return len(self.flatten())

    def flatten(self) -> dict[str, Any]:
        variables = {} if self.parent is None else self.parent.flatten()
        variables.update(self.own)
        for name, value in self.own.items():
            if value is MISSING:
                del variables[name]
        return variables

    def write(self, writes: Mapping[str, Any]) -> None:
        """Write all of `writes`. If they pass `frame_bytes`, none shows, and the frame is spent."""
        scale = self.scale
        if scale is not None:
            sizes, written, total, grown = self.sizes, self.written, self.size, 0
            for name, value in writes.items():
                size = 0
                if value is not MISSING:
                    size = json_size(value, scale.limit, scale.texts) + scale.names[name]
                total += size - (sizes[name] if name in sizes else self.measure(name))
                grown += size - written.get(name, 0)
                sizes[name] = written[name] = size
            if total > scale.peak:
                scale.reach(total)
            self.size = total
            if grown:
                scale.pin(grown)
                self.pinned += grown
        self.own.update(writes)  # `Deltas` sees a write only if it is made this way

    def measure(self, name: str) -> int:
        """The bytes of a variable that this frame has not written."""
        frame = self.parent
        while frame is not None and name not in frame.sizes:
            frame = frame.parent
        size = self.sizes[name] = 0 if frame is None else frame.sizes[name]
        return size

    def try_write(self, writes: Mapping[str, Any]) -> None:
        """Write, or raise `BudgetExceeded` and leave the frame fit for use."""
        trial = Frame(self.scale, self, {})
        trial.write(writes)
        trial.close()
        self.write(writes)

    def rewind(self, own: Mapping[str, Any]) -> None:
        """Go back to when `self.own` equalled `own`."""
        inherited: Mapping[str, Any] = {} if self.parent is None else self.parent
        added = {name: inherited.get(name, MISSING) for name in self.own if name not in own}
        changed = {name: value for name, value in own.items() if self.own[name] is not value}
        self.write(added | changed)
        for name in added:
            del self.own[name]

    def close(self) -> None:
        """The frame's road has ended, and what it wrote is no longer live."""
        if self.scale is not None:
            self.scale.live -= self.pinned
