"""The `agent` node: a model takes turns, and the tools that each turn asks for are called.

A turn and a call are nodes that the walker runs like any other, each in a frame of its arguments.
So the gate, the budget, the journal, the tracer and the debugger know nothing of agents.
"""

from stageflow.runtime.nodes.agent.node import AgentNode

__all__ = ["AgentNode"]
