"""All that a waiting run needs to go on, so that it need not walk what is behind it.

As the run stops to wait, its roads unwind through every visit that is still open. Each leaves a
state here: the road its node, position and variables, and a block what it has gathered.
"""

from collections.abc import Mapping
from typing import Any, Final

from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.node import Node
from stageflow.runtime.core.visits import Scope, Visit
from stageflow.runtime.replay.codec import encode
from stageflow.runtime.replay.cursor import ReplayCursor
from stageflow.runtime.replay.excerpts import Excerpt
from stageflow.values import MISSING, freeze, json_size, json_writer

_MEMBER_BYTES: Final = 16
_to_text: Final = json_writer(allow_nan=True)


class Checkpoint:
    def __init__(self) -> None:
        self.states: dict[tuple[str, str], Mapping[Any, Any]] = {}
        """By path and part."""
        self.positions: dict[str, int] = {}
        self.records: list[Any] = []
        """Those of the excerpts."""
        self.is_whole = True
        """False if it lacks work that a road has yet to get back to, or that a retry would."""
        self._frames: dict[int, Frame] = {}

    def mark(self, cursor: ReplayCursor, entered_at: int, frame: Frame, visit: Visit) -> None:
        """The road of `visit`'s scope stands at it."""
        scope, node = visit.scope, visit.node.id
        turns = freeze({**scope.turns, node: visit.turn - 1}) if scope.turns else None
        self.states[scope.path, "road"] = {"node": node, "position": entered_at, "turns": turns}
        self.positions[cursor.key] = cursor.position
        if id(frame) not in self._frames:  # a `try` shares its body's, which came first
            self._frames[id(frame)] = frame
            self.states[scope.path, "frame"] = frame.changes()

    def restate(self, excerpt: Excerpt | None) -> None:
        """Take in a failed pass. One that has no excerpt yet will have in the next segment."""
        if excerpt is None:
            self.is_whole = False
            return
        self.states |= excerpt.states
        self.positions |= excerpt.positions
        self.records += excerpt.records

    def encode(self, start: Mapping[str, Any], room: float) -> dict[str, Any] | None:
        """`None` if it would take more than `room` bytes. A value that is shared is stored once."""
        if not self.is_whole:
            return None
        room -= len(_to_text(self.records))
        table = [MISSING, *start.values()]
        places = {id(value): place for place, value in enumerate(table)}
        known, states = len(table), []
        for (path, part), state in self.states.items():
            room -= _MEMBER_BYTES * len(state)
            for value in state.values():
                if id(value) not in places:
                    places[id(value)] = len(table)
                    table.append(value := freeze(value))
                    room -= json_size(value, max(room, 0))
                if room < 0:
                    return None
            states.append([path, part, [*state], [places[id(value)] for value in state.values()]])
        return {"values": encode(table[known:], "a variable"), "states": states}


def jump(
    states: dict[tuple[str, str], Any], cursor: ReplayCursor, frame: Frame, scope: Scope, node: Node
) -> Node | None:
    """If the road of `scope` was marked, put it back as it was, and give its node."""
    mark = states.pop((scope.path, "road"), None)
    if mark is None:
        return None
    frame.write(states.pop((scope.path, "frame"), {}))
    scope.turns = mark["turns"] and dict(mark["turns"])
    cursor.seek(mark["position"])
    return node.siblings[mark["node"]]
