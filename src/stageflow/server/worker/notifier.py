"""Sending the host its notices, each until it is taken. No run waits for this."""

import asyncio
import time
from datetime import UTC, datetime
from functools import partial
from typing import Final

import httpx2
import sqlalchemy as sa

from stageflow.server.db import notices, questions
from stageflow.server.db.database import logger, retry_on_outage
from stageflow.server.db.notices import Notice
from stageflow.server.errors import describe
from stageflow.server.host import Host
from stageflow.server.jsontext import dump, parse_object, utc_text
from stageflow.server.service.links import Link
from stageflow.version import __version__

TIMEOUT_SECONDS = 15.0
_LOOK_SECONDS: Final = 0.5
_BATCH: Final = 16
_BATCHES_AT_ONCE: Final = 4
_LONGEST_PAUSE_SECONDS: Final = 600
_LARGEST_DETAIL: Final = 64_000
"""A receiver may refuse a large body for good, and the link shows it all."""
_NO_DETAIL: Final = '{"prompt":null,"shown":null,"payload_schema":null}'
_COMPLAIN_SECONDS: Final = 60


class Notifier:
    def __init__(self, host: Host) -> None:
        assert host.config.notify and host.notice_signer
        self._host = host
        self._url = host.config.notify.url
        self._signer = host.notice_signer
        self._quiet_until = 0.0

    async def keep_sending(self) -> None:
        records, places = self._host.records, asyncio.Semaphore(_BATCHES_AT_ONCE)
        headers = {"Content-Type": "application/json", "User-Agent": f"StageFlow/{__version__}"}
        client = httpx2.AsyncClient(headers=headers, timeout=None)
        last_tenant = ""
        async with client, asyncio.TaskGroup() as tasks:
            while await places.acquire():
                look = partial(notices.next_in_turn, after=last_tenant, count=_BATCH)
                while not (due := await retry_on_outage(records.query, look)):
                    await asyncio.sleep(_LOOK_SECONDS)
                last_tenant, ids = due[-1][0], [id for _, id in due]
                batch = await retry_on_outage(records.write, partial(_take, ids=ids))
                task = tasks.create_task(self._send_all(client, batch))
                task.add_done_callback(lambda _: places.release())

    async def _send_all(self, client: httpx2.AsyncClient, batch: list[Notice]) -> None:
        taken = await asyncio.gather(*(self._send(client, notice) for notice in batch))
        sent = [notice.id for notice, is_taken in zip(batch, taken, strict=True) if is_taken]
        again = {notice.id: next_try(notice.time, time.time()) for notice in batch}
        due = {id: moment for id, moment in again.items() if id not in sent}
        await retry_on_outage(self._host.records.write, partial(notices.settle, sent=sent, due=due))
        if not sent and len(batch) == _BATCH:
            await asyncio.sleep(2)  # or a dead receiver's backlog would take the processor

    async def _send(self, client: httpx2.AsyncClient, notice: Notice) -> bool:
        body, now, id = self._body(notice), datetime.now(UTC), f"msg_{notice.id}"
        headers = {
            "webhook-id": id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(id, now, body),
        }
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                response = await client.post(self._url, content=body, headers=headers)
            problem = None if response.is_success else f"it answered {response.status_code}"
        except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError) as error:
            problem = describe(error)
        if problem and time.monotonic() > self._quiet_until:
            self._quiet_until = time.monotonic() + _COMPLAIN_SECONDS
            logger.warning("notify.url did not take a notice, which is kept: %s", problem)
        return problem is None

    def _body(self, notice: Notice) -> str:
        data, base = notice.data, self._host.config.public_url
        if notice.question and notice.detail:
            path = self._host.links.path("answer", Link(notice.tenant, notice.question))
            data = f'{data[:-1]},"link":{dump(base and base + path)},{notice.detail[1:]}'
        moment = utc_text(notice.time)
        return f'{{"type":"{notice.type}","timestamp":"{moment}","data":{data}}}'


def next_try(stored: float, now: float) -> float:
    """After a fifth of its age, so that a short outage makes a notice only a little later."""
    return now + min(max((now - stored) / 5, 1), _LONGEST_PAUSE_SECONDS)


def _take(connection: sa.Connection, ids: list[str]) -> list[Notice]:
    """Those that are still due, each with its `detail` as JSON."""
    batch = notices.take(connection, ids, TIMEOUT_SECONDS + 5)
    for place, notice in enumerate(batch):
        if notice.detail:
            run_id = (parse_object(notice.data) or {}).get("run", "")
            detail = questions.detail(connection, run_id, notice.detail, _LARGEST_DETAIL)
            batch[place] = notice._replace(detail=detail or _NO_DETAIL)
    return batch
