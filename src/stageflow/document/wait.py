"""The `wait` node."""

from typing import ClassVar, Final

from msgspec import field

from stageflow.document.base import (
    NO_ITEMS,
    NO_KEYS,
    BaseNode,
    Link,
    Name,
    Retrier,
    Uses,
    Wanted,
    declare_outputs,
    declare_reads,
)
from stageflow.document.durations import Duration, declare_duration, duration_seconds
from stageflow.phrases import Phrase

_TEXT: Final = Wanted((str,), Phrase("gives.string"))


class WaitNode(BaseNode, frozen=True, kw_only=True, tag="wait"):
    """Waits for an answer of the type `input`, and maps its payload as a stage's `outputs` are.

    `timeout` is seconds, or text such as "15m" or "7d", and comes with `on_timeout`. The person
    is shown the text `prompt`, or what the CEL `prompt.$` gives, and the variables in `show`.
    """

    type: ClassVar[str] = "wait"
    link_fields: ClassVar[tuple[str, ...]] = ("next", "on_timeout")
    retry: ClassVar[list[Retrier]] = NO_ITEMS

    input: Name
    prompt: str | None = None
    prompt_expression: str | None = field(default=None, name="prompt.$")
    show: list[Name] = NO_ITEMS
    outputs: dict[Name, str] = NO_KEYS
    timeout: Duration | None = None
    on_timeout: Link = None
    next: Link = None

    def seconds(self) -> float | None:
        return None if self.timeout is None else duration_seconds(self.timeout)

    def declare(self, uses: Uses) -> None:
        uses.passes_on(self.prompt, "prompt")
        if self.prompt_expression is not None:
            if self.prompt is not None:
                uses.refuse(
                    Phrase("name_clash.computed", name="prompt", key="prompt.$"), "prompt.$"
                )
            uses.evaluates(self.prompt_expression, "prompt.$", wanted=_TEXT)
        declare_reads(uses, self.show, "show")
        declare_outputs(uses, self.outputs)
        if self.timeout is None:
            if self.on_timeout is not None:
                uses.refuse(Phrase("invalid_timeout.absent"), "timeout")
        elif self.on_timeout is None:
            uses.refuse(Phrase("invalid_timeout.unlinked"), "on_timeout")
        else:
            declare_duration(uses, self.timeout, Phrase("invalid_timeout"), "timeout")
