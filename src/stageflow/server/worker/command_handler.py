"""Carrying out commands on a run that has a worker."""

import json
import time
from typing import Any

from stageflow import Session, StepDebugger
from stageflow.exceptions import CheckpointError, PayloadValidationError
from stageflow.server.db import answers, runs
from stageflow.server.db.commands import Command, CommandReply
from stageflow.server.db.runs import State
from stageflow.server.errors import describe
from stageflow.server.worker.requests import Requests
from stageflow.server.worker.store import SegmentStore


class CommandHandler:
    def __init__(
        self,
        state: State,
        session: Session,
        debugger: StepDebugger,
        requests: Requests,
        store: SegmentStore,
    ) -> None:
        """Sets the debugger up as the run's record says."""
        self.commanded_at = time.monotonic()
        self.early: list[Command] = []
        """Answers to stages that have yet to ask again."""
        self._state = state
        self._session = session
        self._debugger = debugger
        self._requests = requests
        self._store = store
        if state.breakpoints:
            debugger.set_breakpoints(state.breakpoints)
        if state.steps:
            debugger.step(state.steps)
            state.steps, store.must_post = 0, True
        if state.edits:
            self._edit(state.edits)

    async def obey(self, command: Command) -> None:
        self.commanded_at, self._store.had_commands = time.monotonic(), True
        if command.body["action"] == "input":
            await self._answer(command)
        elif command.body["action"] == "stop":
            self._session.stop()  # no reply: its sender is to see the run ended
        else:
            self._steer(**command.body)
            self._store.replies[command.id] = CommandReply()

    def _steer(self, action: str, **given: Any) -> None:
        debugger, state = self._debugger, self._state
        match action:
            case "step":
                debugger.step(given["count"])
            case "resume":
                debugger.resume()
            case "pause":
                debugger.pause()
            case "delay":
                debugger.set_delay(given["delay"])
            case "breakpoints":
                debugger.set_breakpoints(given["nodes"])
                state.breakpoints = given["nodes"]
            case "vars":
                state.edits |= given["edits"]
                self._edit(given["edits"])

    def _edit(self, edits: dict[str, str | None]) -> None:
        values = {name: json.loads(text) for name, text in edits.items() if text is not None}
        self._debugger.set_vars(values, [name for name in edits if name not in values])

    async def _answer(self, command: Command) -> None:
        body = command.body
        request = runs.open_request(self._requests.listed(), body["type"], body["request_id"])
        if request is not None and request.id in self._requests.due:
            self.early.append(command)
        elif request is None:
            self._reply(command, CommandReply(409, runs.NO_SUCH_REQUEST))
        else:
            await self._give(command, answers.of_command(body, request.id, self._session.mask))

    async def _give(self, command: Command, answer: answers.StoredAnswer) -> None:
        store = self._store
        # Beforehand, to be stored with the answer and not after it.
        self._reply(command, CommandReply())
        if command.is_awaited:  # any other was stored when it was accepted
            store.answers.append(answer)
        try:
            payload = json.loads(command.body["payload"])
            await self._session.input(
                answer.input, payload, answer.request_id, at=answer.at, by=answer.by
            )
            return
        except PayloadValidationError as error:
            self._reply(command, CommandReply(400, describe(error)))
        except LookupError:
            self._reply(command, CommandReply(409, runs.NO_SUCH_REQUEST))
        except CheckpointError:  # the segment has just ended, and the sender will try again
            store.replies.pop(command.id, None)
        store.answers = [other for other in store.answers if other is not answer]

    def _reply(self, command: Command, reply: CommandReply) -> None:
        self._store.replies[command.id] = reply if command.is_awaited else None
