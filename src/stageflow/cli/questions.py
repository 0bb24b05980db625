"""Asking the person at the terminal, while the run goes on."""

import asyncio
import os
import threading
from collections.abc import Iterable
from concurrent.futures import Future
from datetime import datetime
from typing import Any, TypeAlias

from stageflow import Session
from stageflow.cli.inputs import read_answer
from stageflow.cli.terminal import as_json, cut, err, line, lines_of, say
from stageflow.values import to_json

Request: TypeAlias = dict[str, Any]

_MOST_LINES = 20
_LONGEST_LINE = 1000
TICK = 0.05
"""Seconds between two looks at a run."""


class Asker:
    """Reads answers from standard input, one a line. Prompts go to standard error."""

    def __init__(self, session: Session, by: str | None = None) -> None:
        self._session = session
        self._by = by
        self._reading: asyncio.Future[bytes] | None = None
        self.closed = False
        """Whether the input has ended, so that no answer can come."""

    async def ask(self, requests: Iterable[Request]) -> None:
        """Return once each of `requests` is answered or gone, or the input ends."""
        for request in requests:
            if not self.closed:
                await self._ask(request)

    async def _ask(self, request: Request) -> None:
        say(("  ? ", "magenta"), (request["node"], "bold"), "  ", describe(request), to=err())
        for shown in details(request):
            say(("    │ ", "dim"), shown, to=err())
        while text := await self._next_line(request):
            try:
                if text.strip():
                    typed = text.decode("utf-8-sig").strip()
                    return await answer(self._session, request, typed, self._by)
            except LookupError:
                return say(("    too late: that request is closed", "yellow"), to=err())
            except ValueError as error:
                say((f"    {error}", "red"), to=err())
        return None

    async def _next_line(self, request: Request) -> bytes | None:
        err().print(line(("  > ", "magenta")), end="")
        # A line that was begun for a request that timed out must not be lost to a second reader.
        reading = self._reading = self._reading or _read_line()
        while True:
            await asyncio.wait([reading], timeout=TICK)
            if reading.done() or not self._is_open(request):
                break
        text = reading.result() if reading.done() else None
        if not (text and is_interactive()):
            say(to=err())  # no Enter key ended the prompt's line
        if text is not None:
            self._reading, self.closed = None, not text
        return text

    def _is_open(self, request: Request) -> bool:
        return any(other["id"] == request["id"] for other in self._session.pending)


async def answer(session: Session, request: Request, text: str, by: str | None) -> None:
    payload = read_answer(text, request["payload_schema"])
    await session.input(request["input"], payload, request_id=request["id"], by=by)


def describe(request: Request) -> str:
    wants = f"waits for {request['input']}"
    if request["payload_schema"]:
        wants += f" {as_json(request['payload_schema'])}"
    return f"{wants} until {moment(request['deadline'])}" if request["deadline"] else wants


def details(request: Request) -> list[str]:
    """The prompt and the variables that a request shows, a line each."""
    lines = lines_of(request["prompt"])[:_MOST_LINES] if request["prompt"] else []
    lines += [f"{name} = {as_json(to_json(value))}" for name, value in request["shown"].items()]
    return [cut(text, _LONGEST_LINE) for text in lines[: 2 * _MOST_LINES]]


def moment(unix_time: float) -> str:
    try:
        return datetime.fromtimestamp(unix_time).strftime("%Y-%m-%d %H:%M")
    except (OverflowError, OSError, ValueError):  # a graph may ask for any timeout
        return "after the year 9999"


def is_interactive() -> bool:
    return os.isatty(0)


def _read_line() -> "asyncio.Future[bytes]":
    # A daemon thread on the bare descriptor: nothing waits for it, or for its lock, at exit.
    future: Future[bytes] = Future()
    future.set_running_or_notify_cancel()

    def read() -> None:
        try:
            with open(0, "rb", buffering=0, closefd=False) as stdin:
                future.set_result(stdin.readline())
        except OSError:
            future.set_result(b"")

    threading.Thread(target=read, daemon=True).start()
    return asyncio.wrap_future(future)
