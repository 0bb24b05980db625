"""Equality of any two values as equality of two short strings."""

from collections.abc import Hashable
from os import urandom
from typing import Any, Final

from stageflow.builtins.containers import BATCH
from stageflow.stages.base import AttemptProtocol

_CHEAP: Final = 16
"""A value with no more parts than this is read again rather than remembered."""


class Fingerprints:
    """Values get the same fingerprint when they are equal as JSON: 1 is 1.0, and is not true.

    Python's hash of a number is public, so a tenant could fill one bucket of a set. A string's
    hash is salted, as the digests here are. A shared subvalue is read once.
    """

    def __init__(self, attempt: AttemptProtocol) -> None:
        from hashlib import blake2b

        self._attempt = attempt
        self._salted = blake2b(digest_size=16, salt=urandom(16))
        self._numbered: dict[Hashable, str] = {}
        self._by_identity: dict[int, str] = {}
        self._work = 0

    async def of(self, value: Any) -> str:
        self._work += 1
        if self._work % BATCH == 0:
            await self._attempt.yield_if_due()
        if not isinstance(value, (list, dict)):
            return self._of_scalar(value)
        if id(value) in self._by_identity:
            return self._by_identity[id(value)]

        began = self._work
        # Both loops stay in this function: a level of nesting then costs one frame of the stack.
        if isinstance(value, list):
            digest = self._salted.copy()
            for member in value:
                digest.update(f"{await self.of(member)},".encode())
            fingerprint = f"[{digest.hexdigest()}"
        else:
            total = 0  # a sum, because the order of keys does not matter
            for key, member in value.items():
                digest = self._salted.copy()
                digest.update(f"{self._of_scalar(key)},{await self.of(member)}".encode())
                total += int.from_bytes(digest.digest())
            fingerprint = f"{{{total:x}"
        if self._work - began > _CHEAP:
            self._by_identity[id(value)] = fingerprint
        return fingerprint

    def _of_scalar(self, value: Any) -> str:
        if value is None or isinstance(value, bool):
            return str(value)
        if isinstance(value, float):
            return hex(int(value)) if value.is_integer() else value.hex()
        if isinstance(value, int):
            return hex(value)
        try:
            return self._numbered.setdefault(value, f"#{len(self._numbered)}")
        except TypeError:  # a host object with no hash equals only itself
            return f"@{id(value)}"
