"""Hypothesis draws a few hundred bytes, and builders read them as choices.

That is far cheaper than a strategy for each field, and it still shrinks: zero is the plainest
choice, and a tape that has run out gives zeros.
"""

from zlib import crc32


class Tape:
    def __init__(self, data):
        self._bytes = iter(data)

    def below(self, count):
        return next(self._bytes, 0) % count

    def pick(self, *options):
        return options[self.below(len(options))]

    def chance(self, percent):
        return next(self._bytes, 0) >= 256 - percent * 2.56


def dice(*parts):
    """From 0 to 99, and the same whenever the parts are: chance that every run agrees on."""
    return crc32(repr(parts).encode()) % 100
