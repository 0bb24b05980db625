"""Reading a request's body and sending an answer's, with each byte on the tenant's account."""

import asyncio
from functools import partial
from typing import Any, Final, NamedTuple, TypeVar, cast

import msgspec
from starlette.responses import Response
from starlette.types import Message, Send

from stageflow.graph.files import parse_json
from stageflow.phrases import Phrase
from stageflow.server.api.exchange import ApiCall, Exchange
from stageflow.server.errors import Refusal
from stageflow.server.service.accounts import LARGE_BYTES, PATIENCE_SECONDS, TenantAccount
from stageflow.server.service.fair_share import DEBT_TO_BEGIN
from stageflow.server.service.request_handle import RequestHandle

T = TypeVar("T")

MAX_BODY_BYTES: Final = 10_000_000
MOST_DROPPED_BYTES: Final = 50_000_000
"""A refused body is read and dropped so far, since many clients read no answer until then."""
UPLOAD_SECONDS = 60.0

PIECE_BYTES: Final = 65_536
_BUFFERED_BYTES: Final = 320_000
"""The most that the HTTP server reads of a body before it is asked to."""
_DROPPED_BYTES_PER_SECOND: Final = 100_000_000
_BETWEEN_REFUSALS_SECONDS: Final = 0.01
_COPIES: Final = 4
"""Of a body while it is read: its bytes, its text, its values, and their JSON for storing."""
_VALUE_BYTES: Final = {b"[": 270, b"[]": -206, b"{": 500, b"{}": -436, b",": 32}
"""What Python needs for the value that each of these announces, and for its frozen copy.
Empty ones share a copy."""


class Raw(NamedTuple):
    """The shape of a body that its route reads for itself. Room for its values is kept."""

    content: bytes


def too_large(what: str | Phrase) -> Refusal:
    return Refusal(413, Phrase("refusal.too_large", what=what, most=MAX_BODY_BYTES // 10**6))


def announced(exchange: Exchange) -> int:
    """The body's size, or if that is unknown what may be in memory already."""
    return _BUFFERED_BYTES if exchange.is_chunked else exchange.declared_size


async def pace(
    account: TenantAccount, exchange: Exchange, response: Response, read: int = 0
) -> None:
    """Wait before an answer that invites a retry, or leaves a body to be read and dropped.
    Where the wait would be long, the answer closes the connection instead."""
    is_endless = exchange.is_chunked and not exchange.is_read
    size = MOST_DROPPED_BYTES if is_endless else exchange.declared_size
    unread = min(size, MOST_DROPPED_BYTES) - read
    if unread > PIECE_BYTES or response.status_code == 429:
        seconds = max(unread / _DROPPED_BYTES_PER_SECOND, _BETWEEN_REFUSALS_SECONDS)
        if not await account.time.keep_pace(seconds, PATIENCE_SECONDS):
            response.headers["Connection"] = "close"


async def make_room(request: RequestHandle, size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise too_large(Phrase("refusal.the_body"))
    await request.reserve(size * _COPIES)


async def read_body(call: ApiCall, exchange: Exchange, shape: type[T]) -> T:
    request, pieces, values, is_wide = call.request, list[bytes](), 0, False
    if exchange.declared_size >= LARGE_BYTES:
        await call.account.wait_to_stall(True, DEBT_TO_BEGIN)
    try:
        async with asyncio.timeout(UPLOAD_SECONDS):
            while True:
                message = await exchange.receive()
                if message["type"] == "http.disconnect":
                    raise Refusal(400, "the body was cut short")
                piece: bytes = message.get("body", b"")
                pieces.append(piece)
                call.body_size += len(piece)
                await make_room(request, call.body_size)
                values += sum(piece.count(mark) * size for mark, size in _VALUE_BYTES.items())
                is_wide = is_wide or not piece.isascii() or b"\\u" in piece
                exchange.is_read = not message.get("more_body")
                if exchange.is_read:
                    break
                await request.wait_for_turn()
    except TimeoutError:
        message_text = f"the body did not arrive within {UPLOAD_SECONDS:g} s"
        raise Refusal(408, message_text, headers={"Connection": "close"}) from None
    size = call.body_size
    # One character beyond Latin-1 can make Python keep a whole text at four bytes for each.
    reading = size + size * (4 if is_wide else 1)
    await request.reserve(2 * reading + values)
    decode = partial(_decode, pieces, shape)
    body = await call.account.compute(decode, size, True, request.kind, DEBT_TO_BEGIN)
    if shape is not Raw:
        request.hold(-reading)
    return body


def _decode(pieces: list[bytes], shape: type[T]) -> T:
    raw = b"".join(pieces)
    pieces.clear()
    if shape is Raw:
        return cast(T, Raw(raw))
    try:
        body = parse_json(raw.decode("utf-8-sig"), "the body")
        if isinstance(body, dict) and "nodes" in body and not body.keys() & {"pipeline", "action"}:
            raise Refusal(400, 'the body is a bare graph: send it as {"pipeline": ...}')
        return msgspec.convert(body, shape)
    except UnicodeDecodeError as error:
        raise Refusal(400, f"the body: not UTF-8 text (byte {error.start})") from None
    except msgspec.ValidationError as error:
        raise Refusal(400, f"the body: {str(error)[:500]}") from None
    except UnicodeEncodeError:
        raise Refusal(400, "the body: a key or a name holds half a surrogate pair") from None


def counted(send: Send, request: RequestHandle) -> Send:
    """A `send` that holds a stream's pieces on the account until the client has read them."""

    async def send_counted(message: Message) -> None:
        body: Any = message.get("body", b"")
        is_stream = bool(message.get("more_body"))
        if len(body) <= PIECE_BYTES and not is_stream:
            await send(message)
            return
        # In pieces, or the HTTP server would take it all into a buffer that nobody counts.
        size = len(body) + min(len(body), 2 * PIECE_BYTES) if is_stream else 0
        request.admit(size)
        try:
            for start in range(0, len(body), PIECE_BYTES):
                await send(
                    {**message, "body": body[start : start + PIECE_BYTES], "more_body": True}
                )
                if start and not start % (8 * PIECE_BYTES):
                    await request.account.give_way()
            # Returns once that buffer has drained.
            await send({**message, "body": b""})
        finally:
            request.hold(-size)

    return send_counted
