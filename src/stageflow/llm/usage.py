"""Counts of tokens: the provider's, and ours where it gives none."""

from math import ceil
from typing import Any, Final, NamedTuple, Self

_CHARACTERS_PER_TOKEN: Final = 4


class TokenCounts(NamedTuple):
    input: int = 0
    """All that the model read."""
    output: int = 0
    """All that it wrote, reasoning included."""
    cached: int = 0
    """The part of `input` that the provider had cached."""

    @property
    def total(self) -> int:
        return self.input + self.output

    @classmethod
    def read(cls, counts: Any, likely_input: int) -> Self | None:
        """`None` where there is no figure to trust: some gateways send zeros for "unknown"."""
        prompt, completion = _count(counts, "prompt_tokens"), _count(counts, "completion_tokens")
        # Some providers count reasoning in the total alone.
        total = max(_count(counts, "total_tokens"), prompt + completion)
        if not total:
            return None
        input = prompt or (total - completion if completion else min(total, likely_input))
        cached = (
            _count(counts.get("prompt_tokens_details"), "cached_tokens")
            or _count(counts, "prompt_cache_hit_tokens")
            or _count(counts, "cached_tokens")
        )
        return cls(input, total - input, min(cached, input))

    @classmethod
    def estimate(cls, characters_read: int, characters_written: int = 0) -> Self:
        input = ceil(characters_read / _CHARACTERS_PER_TOKEN)
        total = ceil((characters_read + characters_written) / _CHARACTERS_PER_TOKEN)
        return cls(input, total - input)


def _count(counts: Any, name: str) -> int:
    count: Any = counts.get(name) if isinstance(counts, dict) else None
    return int(count) if type(count) in (int, float) and 0 < count < 2**53 else 0


def fewest_tokens(piece: str) -> int:
    """How many tokens one streamed piece must have taken, with no tokenizer to ask.

    A chunk holds at least one, so does a word, and tokens do not average 16 bytes.
    """
    return max(1, len(piece.split()), len(piece.encode()) // 16) if piece else 0
