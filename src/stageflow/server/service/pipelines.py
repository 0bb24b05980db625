"""Reading tenants' saved graphs. Most runs start the latest version of one, so that is kept."""

import re
from collections import OrderedDict
from functools import partial
from typing import Final
from weakref import WeakValueDictionary

from stageflow.phrases import Phrase
from stageflow.server.db import pipelines
from stageflow.server.db.pipelines import SavedVersion
from stageflow.server.errors import Refusal, about
from stageflow.server.service.accounts import TenantAccount
from stageflow.server.service.coalesced import Coalesced

_NAME: Final = re.compile(r"[^\W_][\w .-]{0,99}")
_ROOM: Final = 32_000_000
"""For the documents that are kept, in characters."""
_LARGEST_KEPT: Final = _ROOM // 16
_ENTRY_SIZE: Final = 1_000

_Key = tuple[str, str]


def check_name(name: str, what: str = "name", of: str = "pipeline") -> None:
    if not _NAME.fullmatch(name):
        whose = Phrase("refusal.of_trigger") if of == "trigger" else Phrase("refusal.of_pipeline")
        raise Refusal(400, about(what, Phrase("refusal.name", whose=whose)))


class SavedPipelines:
    def __init__(self) -> None:
        self._kept: OrderedDict[_Key, SavedVersion] = OrderedDict()
        self._size = 0
        self._readers: WeakValueDictionary[_Key, Coalesced[SavedVersion]] = WeakValueDictionary()

    async def read(
        self, account: TenantAccount, name: str, version: int | None = None
    ) -> SavedVersion:
        """A saved graph as it is now, whichever process saved it."""
        check_name(name)
        tenant = account.tenant
        if version is not None:
            return await account.query(lambda c: pipelines.read(c, tenant, name, version))
        if (reader := self._readers.get((tenant, name))) is None:
            reader = self._readers[tenant, name] = Coalesced(partial(self._latest, account, name))
        return await reader()

    async def _latest(self, account: TenantAccount, name: str) -> SavedVersion:
        key = tenant, _ = account.tenant, name
        saved = self._kept.get(key)
        latest = partial(pipelines.latest, tenant=tenant, name=name)
        if saved is None or await account.query(latest) != (saved.version, saved.updated):
            self._forget(key)
            saved = await account.query(lambda c: pipelines.read(c, tenant, name, None))
        self._forget(key)
        if len(saved.document) <= _LARGEST_KEPT:
            self._kept[key] = saved
            self._size += len(saved.document) + _ENTRY_SIZE
            while self._size > _ROOM:
                self._forget(next(iter(self._kept)))
        return saved

    def _forget(self, key: _Key) -> None:
        if saved := self._kept.pop(key, None):
            self._size -= len(saved.document) + _ENTRY_SIZE
