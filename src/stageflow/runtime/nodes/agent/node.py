"""The loop of turns and calls."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, Final

from stageflow import document
from stageflow.document.agent import AgentParts
from stageflow.exceptions import TurnLimitExceeded
from stageflow.metering.memory import Pin
from stageflow.runtime.calls.formulas import Outputs
from stageflow.runtime.core.frame import Frame
from stageflow.runtime.core.node import Node
from stageflow.runtime.core.road import Road
from stageflow.runtime.core.run import Run
from stageflow.runtime.core.signals import Failure, Halt
from stageflow.runtime.core.suspensions import Request
from stageflow.runtime.core.visits import OPEN, Kind, Scope, Site, StoredVisit, Visit
from stageflow.runtime.core.walker import walk
from stageflow.runtime.nodes.agent.conversation import Conversation, error_result
from stageflow.runtime.nodes.agent.steps import OUTPUT, StageStep, approval_request, step_of
from stageflow.runtime.nodes.agent.tools import CompiledTool, FixedArguments
from stageflow.runtime.nodes.base import Block, GraphNode
from stageflow.runtime.nodes.budgets import within_budget
from stageflow.runtime.nodes.retry import Retrying
from stageflow.runtime.tasks.fanout import Fanout
from stageflow.values import freeze
from stageflow.values.lazy import cached_property

_TURN: Final = "turn"


class AgentNode(Block):
    def link(self, spec: document.AgentNode) -> None:
        self.parts = parts = AgentParts(spec)
        self.chat = step_of(self, StageStep(parts.turn, self.graph), _TURN)
        self.turn: GraphNode = self.chat
        if parts.turn.retry:
            self.turn = step_of(self, Retrying(parts.turn, self.chat), _TURN)
        self.turn.link(parts.turn)
        self.turn.cyclic = True  # so that the walker numbers its visits
        self.fixed = FixedArguments(self, "", spec.chat_arguments(), self.name)
        self.max_turns = spec.max_turns
        self.budget = spec.ceilings()
        self.outputs = Outputs(spec.outputs, self.formula, f"{self.name}: the agent")
        self.next = self.graph.node(spec.next)
        self.on_limit = self.graph.node(spec.on_limit)

    def kinds(self) -> list[Kind]:
        parts = self.parts.nodes()
        stages = (node.stage for node in parts if isinstance(node, document.StageNode))
        calls = ((n.type, None) for n in parts if isinstance(n, document.SubpipelineNode))
        return [self.kind, *((self.type, stage) for stage in stages), *calls]

    @cached_property
    def tools(self) -> dict[str, CompiledTool]:
        """Compiled by the first run that comes here, on that run's time."""
        return {tool.called: CompiledTool(self, tool, node) for tool, node in self.parts.tools}

    async def enter(self, road: Road, frame: Frame, visit: Visit) -> Node | None:
        run, loop = road.run, _Loop(self, road, visit)
        try:
            with Pin(frame.memory) as built:
                await loop.prepare(frame, built)
                limit = await loop.run()
            writes = await self.outputs.map(road, frame, visit, loop.conversation.outputs())
        finally:
            loop.conversation.frame.close()
        await self.commit(road, frame, writes)
        payload = {"turns": loop.conversation.turns, "limit": limit}
        road.emit(("agent_completed", visit, payload, run.now()))
        return self.next if limit is None else self.on_limit

    def request(
        self, run: Run, id: str, origin: Visit | StoredVisit, deadline: float | None, variables: Any
    ) -> Request:
        return approval_request(id, origin, variables)


class _Loop:
    """One visit of an agent."""

    def __init__(self, node: AgentNode, road: Road, visit: Visit) -> None:
        self._node = node
        self._road = road
        self._journal = road.run.journal
        self._visit = visit
        self._scope = visit.inside(None)
        self._settings: dict[str, Any] = {}
        """The arguments of every turn, less the messages."""
        self._fixed: dict[str, dict[str, Any]] = {}
        """The graph's arguments for each tool."""
        self._cut_short: list[str | None] | None = None
        """The results that the open turn had when the budget was met."""
        self.conversation = Conversation(road.run.usage.memory)

    async def prepare(self, frame: Frame, built: Pin) -> None:
        node, road, visit = self._node, self._road, self._visit
        given = await node.fixed.work_out(
            road, frame, visit, built, node.chat.call.callee.spec.takes
        )
        messages, prompt = given.pop("messages", None), given.pop("prompt", None)
        definitions = []
        for name, tool in node.tools.items():
            self._fixed[name] = await tool.fixed.work_out(road, frame, visit, built, tool.takes)
            definitions.append(tool.definition)
            await road.yield_if_due()
        self._settings = given | {"tools": freeze(definitions)} if definitions else given
        if (kept := self._journal.kept(visit, "conversation")) is None:
            self.conversation.begin(messages, prompt)
        else:
            self.conversation.frame.write(kept)
            self._scope.turns = {_TURN: self.conversation.turns}
        road.emit(("agent_started", visit, {"max_turns": node.max_turns}, road.run.now()))
        road.cursor.count_progress()

    async def run(self) -> str | None:
        """Gives the limit that was met, if the model has not answered."""
        node, conversation = self._node, self.conversation
        with within_budget(self._road.run, self._scope, node.budget):
            try:
                if await self._converse():
                    return None
            except Halt:
                self._journal.keep(self._visit, "conversation", conversation.frame.own)
                raise
            except Failure as failure:
                if failure.ends_block != self._visit.path or node.on_limit is None:
                    raise
                conversation.close_turn(self._results_at_limit())
                return "budget"
        if node.on_limit is None:
            turns = f"max_turns ({node.max_turns})"
            raise TurnLimitExceeded(f"{node.name}: the model gave no answer within {turns}")
        return "max_turns"

    async def _converse(self) -> bool:
        """Whether the model has answered. A run that waited comes back to an open turn."""
        conversation = self.conversation
        while conversation.calls or conversation.turns < self._node.max_turns:
            if not conversation.calls:
                await self._take_turn()
            if not conversation.calls:
                return True
            await self._call_tools()
        return False

    async def _take_turn(self) -> None:
        # Not weighed again: the conversation and the graph hold all of it.
        frame = Frame(
            None, None, self._settings | {"messages": self.conversation.frame["messages"]}
        )
        await walk(self._road, frame, self._scope, self._node.turn)
        self.conversation.hear(frame[OUTPUT])

    async def _call_tools(self) -> None:
        road, conversation = self._road, self.conversation
        turn = Visit(self._scope, self._node.turn, conversation.turns)

        def on_cancel(in_flight: list[int]) -> None:
            road.report("tool_calls_cancelled", turn, {"calls": in_flight})

        work = partial(self._run_calls, turn)
        await Fanout(road, turn, len(conversation.calls), work, True, on_cancel).run(
            "as_slots_free"
        )
        conversation.close_turn(conversation.results())

    async def _run_calls(self, turn: Visit, lane: Road, indexes: Iterator[int]) -> None:
        calls = self.conversation.calls
        for index in indexes:
            call, outer = calls[index], self._scope
            scope = Scope(turn, index, OPEN, outer.level, outer.depth, outer.ledgers)
            site = Site(call["name"], self._node.name, self._node.type)
            site.owner = self._node.id
            visit, told = Visit(scope, site), {"tool": call["name"], "call_id": call["id"]}
            lane.report("tool_call_started", visit, {**told, "arguments": call["arguments"]})
            lane.cursor.count_progress()
            await lane.yield_if_due()
            status, result = await self._call(lane, visit, call)
            with Pin(lane.run.usage.memory) as pin:
                pin.hold(result := freeze(result))  # before its text is built
                text = await lane.drive(self.conversation.set_result(index, result), True)
            lane.report("tool_call_completed", visit, {**told, "status": status, "result": text})

    async def _call(self, lane: Road, visit: Visit, call: Mapping[str, Any]) -> tuple[str, Any]:
        """How the call ended, and what the model is to be told."""
        if call["error"] or (tool := self._node.tools.get(call["name"])) is None:
            return "failed", error_result(call["error"] or "there is no such tool")
        try:
            arguments = tool.arguments(call["arguments"], self._fixed[tool.name])
            frame = Frame(lane.run.usage.memory if tool.step.is_block else None, None, arguments)
            try:
                await walk(lane, frame, visit.scope, tool.first)
            finally:
                frame.close()
        except Exception as error:
            failure = lane.run.failure(error, visit)
            if failure.ends_block is None:
                text = failure.message.removeprefix(f"{tool.step.name}: ")
                return "failed", error_result(text or failure.class_name)
            if failure.ends_block == self._visit.path:
                self._results_at_limit()
            raise failure from None
        if OUTPUT not in frame.changes():  # the model may have sent an argument of that name
            return "declined", error_result("a person declined this call")
        return "completed", frame[OUTPUT]

    def _results_at_limit(self) -> list[str | None]:
        """Timing decides which calls had ended, and walking again does not visit them."""
        if self._cut_short is None:
            part, results = f"results {self.conversation.turns}", self.conversation.results()
            self._cut_short = self._journal.fix(self._visit, part, results)
        return self._cut_short
