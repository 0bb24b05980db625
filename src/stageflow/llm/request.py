"""What one call sends, and the most that it can cost."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Final, TypedDict
from unicodedata import normalize

from stageflow.exceptions import StageContractError
from stageflow.llm.conversation import Conversation, encode, paragraphs, read_tools, small_json
from stageflow.llm.margin import Margin
from stageflow.llm.model import Model
from stageflow.llm.usage import TokenCounts
from stageflow.metering.meters import is_number
from stageflow.values import type_name

MAX_TOKENS: Final = 1024
TOOL_CHOICES: Final = ("auto", "required", "none")
SCHEMA_INSTRUCTION: Final = "Reply with JSON alone, which must fit this JSON Schema:\n"

_STRICT_KEYWORDS: Final = frozenset(
    {"type", "properties", "required", "additionalProperties", "items", "enum", "anyOf"}
    | {"$defs", "$ref", "title", "description"}
)


class ChatOptions(TypedDict, total=False):
    """What a call may ask for, beside its prompt."""

    system: str | None
    messages: Sequence[Mapping[str, Any]] | None
    """The conversation so far. It goes after `system` and before the prompt."""
    max_tokens: int
    schema: Mapping[str, Any] | None
    tools: Sequence[Mapping[str, Any]] | None
    tool_choice: str


class ChatRequest:
    """Checked arguments, as `model` is to get them in the run of `session`."""

    def __init__(
        self,
        model: Model,
        session: object,
        prompt: Any,
        *,
        system: Any = None,
        messages: Any = None,
        max_tokens: Any = MAX_TOKENS,
        schema: Any = None,
        tools: Any = None,
        tool_choice: Any = "auto",
    ) -> None:
        history, self._tools = Conversation(messages), read_tools(tools)
        if prompt is None and not history.text:
            raise StageContractError("a call needs a 'prompt' or 'messages'")
        expect("prompt", prompt, str | None, "a string")
        expect("system", system, str | None, "a string")
        expect("schema", schema, Mapping | None, "an object")
        if not (is_number(max_tokens) and 1 <= max_tokens < 2**53 and max_tokens % 1 == 0):
            raise StageContractError("'max_tokens' must be a whole number, at least 1")
        if tool_choice not in TOOL_CHOICES:
            raise StageContractError(f"'tool_choice' must be {' or '.join(TOOL_CHOICES)}")
        if tool_choice == "required" and not self._tools:
            raise StageContractError("'tool_choice' is required, and there are no 'tools'")
        self.model = model
        self.max_tokens = int(max_tokens)
        self.schema = None if schema is None else _compact(small_json("schema", schema))
        """As JSON text."""
        self._session = session
        self.tool_choice = tool_choice
        schema_apart = self.schema if model.schema_mode == "json_schema" else None
        if self.schema and not schema_apart:
            system = paragraphs(system, SCHEMA_INSTRUCTION + self.schema)
        self.call_ids = history.call_ids
        self._messages = history.between(system, prompt)
        # As JSON, whose keys and brackets leave room for what a template puts around each message.
        structured = history.text + (_compact(self._tools) if self._tools else "")
        self._text = f"{system or ''}{prompt or ''}{schema_apart or ''}{structured}"
        """All that the model reads."""
        self._is_plain = not (schema_apart or structured)
        self._margin = margin = model.margins.of(session)
        # Tools bring instructions of the template's own.
        template = margin.input + (model.margins.template_tokens if self._tools else 0)
        # No tokenizer makes more than one token of a byte.
        self.most = TokenCounts(_bytes(self._text) + template, self.max_tokens + margin.output)

    @property
    def characters(self) -> int:
        return len(self._text)

    @property
    def tool_names(self) -> set[str]:
        """Of the tools that the model may call."""
        offered = () if self.tool_choice == "none" else self._tools
        return {tool["function"]["name"] for tool in offered}

    def body(self) -> bytes:
        body = {
            "model": self.model.name,
            "messages": self._messages,
            self.model.max_tokens_field: self.max_tokens,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if self.schema is not None:
            body |= _response_format(self.model.schema_mode, json.loads(self.schema))
        if self._tools:
            body["tools"] = self._tools
            if self.tool_choice != "auto":
                body["tool_choice"] = self.tool_choice
        return encode(body)

    def learn(self, counted: TokenCounts) -> None:
        """Let later calls reserve what the provider counted beyond this one's reservation."""
        margins, had = self.model.margins, self._margin
        more_read, more_written = counted.input - self.most.input, counted.output - self.most.output
        if more_read > 0 or more_written > 0:
            margins.grow(self._session, Margin(had.input + more_read, had.output + more_written))
        if more_read > 0 and self._is_plain:
            # Some tokenizers normalise, and so expand, the text. The rest is the template's.
            expanded = max(_bytes(self._text), _bytes(normalize("NFKC", self._text)))
            if counted.input > expanded + margins.template_tokens:
                margins.template_tokens = counted.input


def _response_format(mode: str, schema: dict[str, Any]) -> dict[str, Any]:
    is_object = schema.get("type") == "object"
    if mode == "json_schema":
        strict = is_object and _is_strict(schema)
        named = {"name": "output", "schema": schema, "strict": strict}
        return {"response_format": {"type": "json_schema", "json_schema": named}}
    # This mode can only write an object.
    return {"response_format": {"type": mode}} if mode == "json_object" and is_object else {}


def _is_strict(schema: Any) -> bool:
    """Whether OpenAI's strict mode is sure to take this schema. It refuses the call otherwise."""
    if not (isinstance(schema, dict) and schema.keys() <= _STRICT_KEYWORDS):
        return False
    kinds, properties = schema.get("type", ()), schema.get("properties", {})
    inner = [*properties.values(), *schema.get("$defs", {}).values(), *schema.get("anyOf", ())]
    if "array" in kinds:
        inner.append(schema.get("items"))
    if "object" in kinds:
        fits = bool(properties) and properties.keys() == set(schema.get("required", ()))
        fits &= schema.get("additionalProperties") is False
    else:
        fits = len(schema) == 1 if "$ref" in schema else bool(kinds) or "anyOf" in schema
    return fits and all(map(_is_strict, inner))


def _compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _bytes(text: str) -> int:
    return len(text.encode(errors="surrogatepass"))


def expect(name: str, value: Any, kind: Any, wanted: str) -> None:
    if not isinstance(value, kind):
        raise StageContractError(f"'{name}' must be {wanted}, got {type_name(value)}")
