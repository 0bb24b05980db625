"""How the variables differ from one node to the next, at a cost that follows what changed."""

from typing import Any

from stageflow.runtime.core.frame import Frame
from stageflow.values import MISSING


class Deltas:
    """Follows one run from frame to frame, through every branch, pass and subpipeline."""

    def __init__(self) -> None:
        self.variables: dict[str, Any] = {}
        """Those of the last frame that was given."""
        self.is_new = True
        self._layers: list[Frame] = []
        self._touched: dict[str, Any] = {}
        """Its keys are the variables that may differ from `variables`."""

    def move_to(self, frame: Frame) -> tuple[dict[str, Any], list[str]]:
        """The variables that are set, and those that are dropped, on the way to `frame`."""
        if self.is_new or frame is not self._layers[-1]:
            self._change_layers(frame)
        variables, changed, dropped = self.variables, {}, []
        for name in self._touched:
            value = frame.get(name, MISSING)
            if value is variables.get(name, MISSING):
                continue
            if value is MISSING:
                del variables[name]
                dropped.append(name)
            else:
                variables[name] = changed[name] = value
        self._touched.clear()
        self.is_new = False
        return changed, dropped

    def _change_layers(self, frame: Frame) -> None:
        """Only the layers that the two frames do not share can tell them apart."""
        before, after = self._layers, _layers(frame)
        shared = sum(old is new for old, new in zip(before, after, strict=False))
        for layer in before[shared:] + after[shared:]:
            self._touched.update(layer.own)
            layer.touched = self._touched
        self._layers = after


def _layers(frame: Frame | None) -> list[Frame]:
    layers = []
    while frame is not None:
        layers.append(frame)
        frame = frame.parent
    return layers[::-1]
