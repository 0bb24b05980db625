"""A run's events, as lines on the terminal."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from time import monotonic
from typing import TYPE_CHECKING, Any

from stageflow.cli.questions import moment
from stageflow.cli.terminal import as_json, count, cut, line, lines_of, meter_amount, out

if TYPE_CHECKING:
    from rich.live import Live
    from rich.text import Text

    from stageflow import Event

_MOST_STEPS = 200
"""After this many lines, steps are only counted. Logs and streamed text go on."""
_LONGEST_TEXT = 4000
_MARKS = {"✓": "green", "✗": "red", "↻": "yellow", "↪": "yellow", "◇": "cyan", "–": "dim"}
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"

_Step = tuple[str, str]
_STEPS: dict[str, Callable[[Mapping[str, Any]], _Step]] = {
    "stage_skipped": lambda p: ("–", f"{p['stage']} was skipped"),
    "node_retry": lambda p: ("↻", f"retrying after attempt {p['attempt']} of {p['of']}"),
    "try_caught": lambda p: ("↪", f"caught {p['type']} → {p['next']}"),
    "condition_evaluated": lambda p: ("◇", f"{as_json(p['result'])} → {p['next'] or 'end'}"),
    "switch_evaluated": lambda p: ("◇", f"→ {p['next'] or 'end'}"),
    "map_started": lambda p: ("◇", f"{count(p['items'], 'item')}, {p['mode']}"),
    "sleep_started": lambda p: ("◇", f"sleeps until {moment(p['deadline'])}"),
    "wait_completed": lambda p: (
        "✓",
        f"got {'a no' if p.get('approved') is False else p['input']}",
    ),
    "wait_timed_out": lambda p: ("↪", f"no {p['input']} came in time"),
    "input_timeout": lambda p: ("↪", f"no {p['type']} came in time"),
}


class Progress:
    """Takes events at no cost to the run, and shows them when asked to `draw`."""

    def __init__(self) -> None:
        self._events: deque[Event] = deque()
        self.on_event = self._events.append
        self._node_width = self._stage_width = 0
        self._lines: list[Text] = []
        self._steps = 0
        self._running: dict[str, Event] = {}
        self._charges: dict[str, Mapping[str, Any]] = {}
        self._unended: dict[str, str] = {}
        """The streamed text of each stage since its last newline."""
        self._live: Live | None = None

    def fit(self, nodes: Iterable[Mapping[str, Any]]) -> None:
        """Make the columns wide enough for these nodes."""
        names = [(len(n["id"]), len(n.get("stage", "")), n["type"] == "map") for n in nodes]
        node_width, stage_width, has_map = map(max, zip(*names, strict=True))
        self._node_width = min(node_width + 2 * has_map, 24)
        self._stage_width = min(stage_width, 28)

    def draw(self, meters: Mapping[str, float]) -> None:
        """Print what has happened, and under it what is happening."""
        self._print()
        if out().is_terminal:
            self._live = self._live or _start_live()
            self._live.update(self._status(meters), refresh=True)

    def clear(self) -> None:
        """Print what has happened, and leave the cursor free."""
        self._print()
        if self._live:
            self._live.stop()
            self._live = None

    def close(self) -> None:
        self._read()
        for path in list(self._unended):
            self._end_stream(path)
        if (unseen := self._steps - _MOST_STEPS) > 0:
            self._lines.append(line((f"  … and {count(unseen, 'more step')}", "dim")))
        self.clear()

    def _print(self) -> None:
        self._read()
        if self._lines:
            out().print(_stacked(self._lines), no_wrap=True, overflow="ellipsis")
            self._lines.clear()

    def _read(self) -> None:
        while self._events:
            self._take(self._events.popleft())

    def _take(self, event: Event) -> None:
        kind, payload = event.type, event.payload
        if kind == "stage_started":
            self._running[event.path] = event
        elif kind == "stage_charged":
            self._charges[event.path] = payload
        elif kind in ("stage_completed", "stage_failed", "stage_timeout"):
            self._end_stage(event)
        elif kind in _STEPS:
            if self._count_step():
                self._step(event, *_STEPS[kind](payload))
        elif payload.get("stream") is True and isinstance(payload.get("text"), str):
            self._stream(event.path, payload["text"])
        elif kind == "log":
            self._lines += _quoted(_logged(payload))

    def _end_stage(self, event: Event) -> None:
        started = self._running.pop(event.path, None)
        started = started or event  # it may have been refused before it could start
        if self._unended:
            self._end_stream(event.path)
        charged = self._charges.pop(event.path, {})
        if self._count_step():
            mark = "✓" if event.type == "stage_completed" else "✗"
            self._step(event, mark, event.payload["stage"], _note(started, event, charged))

    def _stream(self, path: str, piece: str) -> None:
        ended, newline, rest = (self._unended.get(path, "") + piece).rpartition("\n")
        if newline:
            self._lines += _quoted(ended.removesuffix("\r"))
        self._unended[path] = rest
        if len(rest) > _LONGEST_TEXT:
            self._end_stream(path)

    def _end_stream(self, path: str) -> None:
        if rest := self._unended.pop(path, ""):
            self._lines += _quoted(rest)

    def _count_step(self) -> bool:
        """Whether this one is to have a line."""
        self._steps += 1
        return self._steps <= _MOST_STEPS

    def _step(self, event: Event, mark: str, what: str, note: str = "") -> None:
        node = _label(event).ljust(self._node_width)
        rest = (what.ljust(self._stage_width), (f"  {note}", "dim")) if note else (what,)
        self._lines.append(line((f"  {mark} ", _MARKS[mark]), (node, "bold"), "  ", *rest))

    def _status(self, meters: Mapping[str, float]) -> Text:
        spinner = _SPINNER[int(monotonic() * 10) % len(_SPINNER)]
        running = cut(", ".join(map(_label, list(self._running.values())[:8])), 50)
        spent = f"{count(int(meters.get('steps', 0)), 'step')} · {meters.get('seconds', 0):.1f} s"
        streams = [text for text in self._unended.values() if text][:3]
        status = line((f"  {spinner} ", "cyan"), (running, "bold"), (f"  {spent}", "dim"))
        return _stacked([*(row for text in streams for row in _quoted(text)[-6:]), status])


def _start_live() -> Live:
    from rich.live import Live

    live = Live(console=out(), auto_refresh=False, transient=True)
    live.start()
    return live


def _label(event: Event) -> str:
    """The node, with the index of each `map` pass that it is in."""
    return cut(event.node_id or "", 40) + "".join(re.findall(r"\[\d+](?=/)", event.path))


def _note(started: Event, ended: Event, charged: Mapping[str, Any]) -> str:
    seconds = (ended.timestamp - started.timestamp).total_seconds()
    notes = [_cost(charged), f"{seconds:.2f} s" if seconds >= 0.01 else ""]
    if ended.type != "stage_completed":
        notes.insert(0, cut(str(ended.payload.get("error", "timed out")), 200))
    return " · ".join(filter(None, notes))


def _cost(charged: Mapping[str, Any]) -> str:
    meters = ((name, n) for name, n in charged.items() if not isinstance(n, str) and n)
    return ", ".join(f"{meter_amount(name, n)} {name}" for name, n in meters)


def _logged(payload: Mapping[str, Any]) -> str:
    fields = {k: v for k, v in payload.items() if k not in ("message", "subpipeline_node")}
    message = payload.get("message")
    parts = [message if isinstance(message, str | None) else as_json(message)]
    parts += [f"{name}={as_json(value)}" for name, value in fields.items()]
    return cut(" ".join(filter(None, parts)), _LONGEST_TEXT)


def _quoted(text: str) -> list[Text]:
    """Text from the run, behind a bar on every line, so that it cannot pass for our own."""
    width = max(min(out().width, 100) - 4, 10)
    rows = (row for each in lines_of(text) for row in line(each).wrap(out(), width))
    return [line(("  │ ", "dim"), row.plain.rstrip()) for row in rows]


def _stacked(rows: Iterable[Text]) -> Text:
    return line().append("\n").join(rows)
