"""What messages share: cutting an echoed text short, and finding the name that was meant."""

from collections.abc import Iterable


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length] + "..."


def closest(word: str, names: Iterable[str], likeness: float = 0.6) -> str | None:
    """The name most like `word`. This is slow: where a tenant chooses either, bound them first."""
    from difflib import get_close_matches

    return next(iter(get_close_matches(word, names, 1, likeness)), None)
