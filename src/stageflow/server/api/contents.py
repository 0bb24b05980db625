"""Reading a body whose sender chose its format: JSON, a form or text."""

import re
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from email.message import Message
from email.parser import Parser
from email.policy import compat32
from email.utils import collapse_rfc2231_value
from typing import Any, Final
from urllib.parse import parse_qsl

from stageflow.graph.files import parse_json
from stageflow.server.errors import Refusal

MAX_FIELDS: Final = 1_000
_FORM: Final = "application/x-www-form-urlencoded"
_OTHER_CHARSETS: Final = re.compile(r"iso-8859-\d+|latin-?1|windows-125\d|koi8-[ru]|utf-16([bl]e)?")


def parse(content: bytes, content_type: str | None) -> Any:
    """A form is an object, where a name that comes twice has a list. No body is `None`."""
    if not content:
        return None
    header = Message()
    header["Content-Type"] = (content_type or "")[:1000]
    with _reading_parameters():
        kind, charset = header.get_content_type(), header.get_content_charset()
        boundary = header.get_boundary("")
    if kind == "multipart/form-data":
        return _gathered(_parts(content, b"\r\n--" + boundary.encode(errors="replace")))
    text = _text(content, charset)
    # Many senders, curl among them, call JSON a form or nothing unless told otherwise.
    is_unnamed = kind == _FORM or not content_type
    if kind.endswith(("/json", "+json")) or (is_unnamed and text.lstrip()[:1] in ("{", "[")):
        try:
            return parse_json(text, "the body")
        except ValueError as error:
            raise Refusal(400, str(error)) from None
    return _gathered(form_fields(content, charset)) if kind == _FORM else text


def form_fields(content: bytes, charset: str | None = None) -> list[tuple[str, str]]:
    text = _text(content, charset)
    if text.count("&") >= MAX_FIELDS:
        raise _too_many()
    try:
        return parse_qsl(text, keep_blank_values=True, encoding=_codec(charset), errors="strict")
    except UnicodeDecodeError:
        raise Refusal(400, f"the body: a field is not {charset or 'UTF-8'} text") from None


def _parts(content: bytes, boundary: bytes) -> Iterator[tuple[str, Any]]:
    """Split here, since the mail parser would follow parts within parts to any depth."""
    _, *parts = (b"\r\n" + content).split(boundary, MAX_FIELDS + 1)
    if parts and boundary in parts[-1] and len(parts) > MAX_FIELDS:
        raise _too_many()
    if not (parts and parts.pop().startswith(b"--")):
        raise Refusal(400, "the body: a multipart form must end with its boundary")
    for part in parts:
        head, found, value = part.partition(b"\r\n\r\n")
        if not found or len(head) > 1000:
            raise Refusal(400, "the body: a part of the form has no headers, or too long ones")
        yield _field(Parser(policy=compat32).parsestr(_text(head.lstrip(), None), True), value)


def _field(headers: Message, value: bytes) -> tuple[str, Any]:
    with _reading_parameters():
        name = collapse_rfc2231_value(headers.get_param("name", "", "content-disposition"))
        filename, charset = headers.get_filename(), headers.get_content_charset()
    if filename is None:
        return name, _text(value, charset)
    kind = headers.get_content_type()
    return name, {"filename": filename, "type": kind, "base64": b64encode(value).decode()}


@contextmanager
def _reading_parameters() -> Iterator[None]:
    """The mail parser raises these for a `name*=` that is malformed, or names an odd charset."""
    try:
        yield
    except (TypeError, ValueError):
        raise Refusal(400, "the body: a parameter in its headers is malformed") from None


def _gathered(fields: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    lists = defaultdict[str, list[Any]](list)
    for name, value in fields:
        lists[name].append(value)
    return {name: values if len(values) > 1 else values[0] for name, values in lists.items()}


def _text(content: bytes, charset: str | None) -> str:
    try:
        return content.decode(_codec(charset))
    except LookupError:
        raise Refusal(415, f"the body: unknown charset {charset!r:.60}") from None
    except UnicodeDecodeError as error:
        problem = f"not {charset or 'UTF-8'} text (byte {error.start})"
        raise Refusal(400, f"the body: {problem}") from None


def _codec(charset: str | None) -> str:
    """Python has codecs that are no charset, and some take long over a large body."""
    if charset and _OTHER_CHARSETS.fullmatch(charset):
        return charset
    if charset not in (None, "utf-8", "utf8", "us-ascii"):
        raise LookupError(charset)
    return "utf-8-sig"


def _too_many() -> Refusal:
    return Refusal(413, f"the body: a form has at most {MAX_FIELDS:,} fields")
