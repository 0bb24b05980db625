"""What a provider counts beyond the text that it is sent and the `max_tokens` that it is given."""

from typing import Final, NamedTuple
from weakref import WeakKeyDictionary

TEMPLATE_TOKENS: Final = 512
"""The default room for a chat template, which may bring a system prompt of its own."""


class Margin(NamedTuple):
    input: int
    output: int


class Margins:
    """One model's margin, which grows when the provider counts more than was reserved.

    What a graph could have provoked, such as long hidden reasoning, grows it for that run alone.
    Otherwise one tenant could push every reservation past the plans of the others.
    """

    def __init__(self, template_tokens: int) -> None:
        self.template_tokens = template_tokens
        self._of_run: WeakKeyDictionary[object, Margin] = WeakKeyDictionary()

    def of(self, session: object) -> Margin:
        input, output = self._of_run.get(session, (0, 0))
        return Margin(max(input, self.template_tokens), output)

    def grow(self, session: object, to: Margin) -> None:
        self._of_run[session] = Margin(*map(max, self.of(session), to))
