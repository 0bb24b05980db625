"""What one request has of its tenant's account."""

from collections.abc import Hashable
from typing import Final, Self

from msgspec import Struct, structs

from stageflow.server.errors import Refusal
from stageflow.server.service.accounts import TenantAccount

REQUEST_SECONDS: Final = 0.0001
"""What the HTTP server spends on a request before and after it is ours."""
_ALWAYS_FITS: Final = 16_000
_ITEM_BYTES: Final = 60


class RequestHandle:
    """Leaving the block gives back all that the request has taken."""

    def __init__(self, account: TenantAccount, kind: Hashable) -> None:
        self.account = account
        self.kind = kind
        self.may_refuse = True
        """Until the request may have changed something. After that it is made to wait instead."""
        self._bytes = 0
        self._kept = 0

    def __enter__(self) -> Self:
        account = self.account
        if account.time.has_neighbour():
            account.time.spend(REQUEST_SECONDS)
        account.check_open_requests()
        account.open_requests += 1
        account.time.serving()
        return self

    def __exit__(self, *_: object) -> None:
        account = self.account
        account.open_requests -= 1
        self.release()
        if not account.open_requests:
            account.time.served()

    async def wait_for_turn(self) -> None:
        """A kind of request that has stalled the process waits as a large one does."""
        account = self.account
        await account.time.wait_for_turn()
        if account.time.has_stalled(self.kind):
            await account.wait_to_stall(self.may_refuse)
        if self.may_refuse and account.memory.used > account.memory.capacity:
            raise account.out_of_memory()

    async def reserve(self, size: int) -> None:
        """Make room for `size` bytes in all, before they are in memory."""
        if size > self.account.memory.capacity:
            raise self.account.too_large(size)
        if (more := size - self._bytes) > 0:
            await self.account.take_memory(more, may_refuse=True)
            self._bytes += more

    def hold(self, change: int) -> None:
        """Count bytes that are in memory already, or with a negative `change` are gone."""
        self._bytes += change
        self.account.memory.adjust(change)

    def admit(self, size: int) -> None:
        """Count bytes that are in memory already, or refuse, so that they are dropped.

        A request that may have changed something can overdraw by a sixth, since its refusal
        leaves the caller in doubt.
        """
        memory = self.account.memory
        most = memory.capacity if self.may_refuse else memory.capacity * 7 // 6
        if size > _ALWAYS_FITS and memory.used + size > most and memory.used > self._bytes:
            if self.may_refuse:
                raise self.account.out_of_memory()
            cause = str(self.account.out_of_memory())
            raise Refusal(503, f"{cause}; the request may have been carried out")
        self.hold(size)

    def keep(self, size: int) -> None:
        """Admit `size` bytes that were read from the database, in place of those before."""
        self.admit(size - self._kept)
        self._kept = size

    def keep_result(self, result: object) -> None:
        """Nothing says when a route lets go of what it read, so the largest result counts."""
        self.keep(max(self._kept, _size_of(result)))

    def release(self) -> None:
        self.hold(-self._bytes)
        self._kept = 0


def _size_of(value: object) -> int:
    if isinstance(value, str | bytes):
        return len(value)
    if isinstance(value, dict):
        value = [*value, *value.values()]
    elif isinstance(value, Struct):
        value = structs.astuple(value)
    elif not isinstance(value, list | tuple):
        return 0
    return sum(map(_size_of, value)) + _ITEM_BYTES * len(value)
