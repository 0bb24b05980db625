"""The variables that one road sees."""

from collections.abc import Iterator, Mapping
from typing import Any

from stageflow.metering.scale import Scale
from stageflow.values import MISSING


class Frame(Mapping[str, Any]):
    """What a road has written, over its parent's frame, which stands still while it lives.

    So a pass or a branch starts in constant time, and what it wrote is known without a comparison.
    Values are frozen. Writing `MISSING` removes a variable.
    """

    __slots__ = ("own", "parent", "pinned", "scale", "size", "sizes")

    def __init__(self, scale: Scale | None, parent: "Frame | None" = None) -> None:
        self.own: dict[str, Any] = {}
        self.parent = parent
        self.scale = scale
        if scale is not None:
            self.size: int = 1 if parent is None else parent.size
            """Bytes as JSON. Each variable brings its comma, so the braces count as one."""
            self.sizes: dict[str, int] = {}
            """The bytes of each variable that this frame wrote."""
            self.pinned = 0

    def get(self, name: str, default: Any = None) -> Any:
        frame: Frame | None = self
        while frame is not None:
            if name in frame.own:
                value = frame.own[name]
                return default if value is MISSING else value
            frame = frame.parent
        return default

    def __getitem__(self, name: str) -> Any:
        value = self.get(name, MISSING)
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
        return {name: value for name, value in variables.items() if value is not MISSING}

    def write(self, writes: Mapping[str, Any], borrowed: bool = False) -> None:
        """Write all of `writes`, or none if they pass `frame_bytes`.

        `borrowed` values, such as a pass's item, are held elsewhere and take no new memory.
        """
        scale = self.scale
        if scale is not None:
            total, grown, sizes = self.size, 0, {}
            for name, value in writes.items():
                size = sizes[name] = _weigh(scale, name, value)
                before = self.sizes.get(name)
                if before is None:
                    grown += size
                    total += size - _weigh(scale, name, self.get(name, MISSING))
                else:
                    grown += size - before
                    total += size - before
            if total > scale.peak or total == 1:
                self._record_peak(scale, total)
            if not borrowed:
                if grown:
                    scale.pin(grown)
                    self.pinned += grown
                self.sizes.update(sizes)
            self.size = total
        self.own.update(writes)

    @staticmethod
    def _record_peak(scale: Scale, total: int) -> None:
        total = max(total, len("{}"))
        if total > scale.limit:
            raise scale.exceeded(total)
        scale.peak = max(scale.peak, total)

    def rewind(self, own: Mapping[str, Any]) -> None:
        """Go back to when `self.own` equalled `own`."""
        inherited = {} if self.parent is None else self.parent
        added = {name: inherited.get(name, MISSING) for name in self.own if name not in own}
        changed = {name: value for name, value in own.items() if self.own[name] is not value}
        self.write(added | changed)
        for name in added:
            del self.own[name]

    def close(self) -> None:
        """The frame's road has ended, and what it wrote is no longer live."""
        if self.scale is not None:
            self.scale.live -= self.pinned
            self.pinned = 0


def _weigh(scale: Scale, name: str, value: Any) -> int:
    if value is MISSING:
        return 0
    return scale.weigh(value) + (scale.names.get(name) or scale.weigh_name(name))
