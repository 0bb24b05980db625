"""Which model a call reaches, and the meters that it is billed on."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from stageflow.exceptions import PolicyViolationError
from stageflow.llm.errors import LlmUnavailable
from stageflow.llm.model import Model
from stageflow.llm.request import expect
from stageflow.llm.usage import TokenCounts
from stageflow.values import ReadOnlyDict


class NamedModels(ReadOnlyDict):
    """The models that a graph may choose by name, for a session's `services["models"]`.

    A class of its own, so that no model is offered to graphs by being kept in a plain dict.
    """

    def __init__(self, models: Mapping[str, Model]) -> None:
        for name, model in models.items():
            check_name(name)
            if not isinstance(model, Model):
                raise TypeError(f"models.{name} must be a Model, not {type(model).__name__}")
        super().__init__(models)


def check_name(name: str) -> None:
    if not re.fullmatch(r"(?a)[A-Za-z][\w.-]{0,63}", name):
        rule = "a letter, then up to 63 letters, digits, '_', '.' or '-'"
        raise ValueError(f"models: {name!r} cannot name a model; a name is {rule}")


def meters_of(name: str) -> tuple[str, str, str]:
    """The meters of the model `name`, for its input, its cached input and its output."""
    return f"{name}_input_tokens", f"{name}_cached_tokens", f"{name}_output_tokens"


class Offer(NamedTuple):
    """A model as a run may use it."""

    model: Model
    name: str | None
    """What graphs call it, if they can."""

    def cost(self, usage: TokenCounts) -> dict[str, int]:
        return self._amounts(usage.total, usage.input - usage.cached, usage.cached, usage.output)

    def reservation(self, most: TokenCounts) -> dict[str, int]:
        # Any part of the input may turn out to be cached, or none.
        return self._amounts(most.total, most.input, most.input, most.output)

    def _amounts(self, total: int, *parts: int) -> dict[str, int]:
        named = {} if self.name is None else dict(zip(meters_of(self.name), parts, strict=True))
        return {"tokens": total, **named}


def find_offer(session: Any, name: Any, service: str) -> Offer:
    """The model called `name`, if the plan allows it; with no name, the one in `service`."""
    named = session.services.get("models")
    named = named if isinstance(named, NamedModels) else {}
    if name is None:
        model = session.services.get(service)
        if model is None and (names := [n for n in named if not session.policy.model_refusal(n)]):
            raise LlmUnavailable(f"there is no default model; set `model` to {' or '.join(names)}")
        if model is None:
            raise LlmUnavailable("no model is configured")
        expect(f"services[{service}]", model, Model, "a stageflow.llm.Model")
        return Offer(model, None)
    expect("model", name, str, "a string")
    if refusal := session.policy.model_refusal(name):
        raise PolicyViolationError(refusal)
    if name not in named:
        raise LlmUnavailable(f"no model is called {name[:64]!r}")
    return Offer(named[name], name)
