"""Taking one session to its end: progress, questions, and Ctrl-C."""

import asyncio
import signal
import traceback
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from stageflow import Session, StageFlowError
from stageflow.cli.progress import Progress
from stageflow.cli.questions import TICK, Asker, Request
from stageflow.metering.prices import money_text
from stageflow.values import to_json

Ending: TypeAlias = dict[str, Any]
"""`SessionResult.to_dict()` without the history, or the same keys for a run that gave none."""


class Driver:
    def __init__(self, session: Session, progress: Progress | None, *, durable: bool) -> None:
        self._session = session
        self._progress = progress
        self._asker = Asker(session)
        # With a store, a `wait` node ends the command. Only a stage's question is asked here.
        nodes = nodes_of(session.pipeline.to_dict()) if durable else ()
        self._stored_waits = {(n["id"], n["input"]) for n in nodes if n["type"] == "wait"}
        self._stored_waits |= {(n["id"], "approval") for n in nodes if n["type"] == "agent"}
        self.traceback = ""
        """Of the error that failed the run, with secrets masked."""

    def drive(self) -> Ending:
        try:
            return asyncio.run(self._run())
        except (KeyboardInterrupt, asyncio.CancelledError):
            return self._ending("interrupted")
        except BaseException as error:  # whatever a stage raises, it has a bill
            if isinstance(error, StageFlowError) and not self._session.meters.get("steps"):
                raise  # such as a used id or a mistyped variable: a misuse, and there is no bill
            mask = self._session.mask
            self.traceback = mask("".join(traceback.format_exception(error)))
            message = mask(f"{type(error).__name__}: {error}")
            return self._ending("failed", error=message, node=self._session.failed_node)
        finally:
            if self._progress:
                self._progress.close()

    async def _run(self) -> Ending:
        run = asyncio.create_task(self._session.run())
        watch = asyncio.create_task(self._watch())
        loop = asyncio.get_running_loop()
        before = signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(run.cancel))
        try:
            await asyncio.wait([run, watch], return_when=asyncio.FIRST_COMPLETED)
        finally:
            ended = run.done()
            run.cancel()
            watch.cancel()
            await asyncio.wait([run, watch])  # stages in flight settle before the bill is read
            signal.signal(signal.SIGTERM, before)
        if not ended:
            return self._ending("waiting", waiting=watch.result())
        return run.result().to_dict(history=False)

    async def _watch(self) -> dict[str, Any] | None:
        """Draw and ask. Returns what the run waits on, once nothing works and nobody can answer."""
        while True:
            busy_seconds = self._session.meters.get("seconds")
            await asyncio.sleep(TICK)
            while not self._asker.closed and (questions := self._questions()):
                if self._progress:
                    self._progress.clear()
                await self._asker.ask(questions)
            meters = self._session.meters
            if meters.get("seconds") == busy_seconds and self._questions():
                return self._session.waiting
            if self._progress:
                self._progress.draw(meters)

    def _questions(self) -> list[Request]:
        pending = self._session.pending
        return [r for r in pending if (r["node"], r["input"]) not in self._stored_waits]

    def _ending(self, status: str, **details: Any) -> Ending:
        cost = self._session.cost
        return {
            "status": status,
            "result": None,
            "artifacts": {},
            "meters": self._session.meters,
            "context": to_json(self._session.context.to_dict()),
            "waiting": None,
            **({"cost": money_text(cost)} if cost else {}),
            **details,
        }


def nodes_of(document: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """Every node of a pipeline and of its subpipelines."""
    yield from document["nodes"]
    for child in (document.get("subpipelines") or {}).values():
        yield from nodes_of(child)
