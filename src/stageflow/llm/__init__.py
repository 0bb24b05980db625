"""Calls to any OpenAI-compatible model, with an honest bill. Importing it registers `ChatStage`."""

from stageflow.llm.call import chat, chat_reservation
from stageflow.llm.errors import (
    LlmAuthError,
    LlmBadOutput,
    LlmError,
    LlmRateLimited,
    LlmUnavailable,
)
from stageflow.llm.model import Model
from stageflow.llm.offer import NamedModels
from stageflow.llm.reply import Reply
from stageflow.llm.stage import ChatStage
from stageflow.llm.tool_calls import ToolCall

__all__ = [
    "ChatStage",
    "LlmAuthError",
    "LlmBadOutput",
    "LlmError",
    "LlmRateLimited",
    "LlmUnavailable",
    "Model",
    "NamedModels",
    "Reply",
    "ToolCall",
    "chat",
    "chat_reservation",
]
