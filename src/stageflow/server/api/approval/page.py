"""The page's HTML. `Markup.format` escapes whatever is not itself markup."""

from base64 import b64encode
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, Final

from markupsafe import Markup
from starlette.responses import Response

from stageflow.config.editor import Editor
from stageflow.server.api.approval.form import FormField
from stageflow.server.api.approval.words import WORDS, Words
from stageflow.server.errors import Refusal

_PAGE: Final = Markup(
    '<!doctype html><html lang="{locale}"><meta charset="utf-8">'
    '<meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta name="robots" content="noindex"><title>{title}</title><style>{style}</style>'
    "<header>{logo}{brand}</header><main><h1>{heading}</h1>{body}</main></html>"
)
_POLICY: Final = (
    "default-src 'none'; style-src 'sha256-{}'; img-src data:; form-action 'self';"
    " base-uri 'none'; frame-ancestors 'none'"
)
_LAST_DATE: Final = 253_402_300_799


class ApprovalPage:
    def __init__(self, brand: Editor, locale: str) -> None:
        self.words = WORDS[locale]
        self._brand = brand
        self._locale = locale

    def question(
        self, asked: Mapping[str, Any], fields: list[FormField], error: str = ""
    ) -> Response:
        """`error` is why the run would not take the answer that `fields` hold."""
        words, parts = self.words, []
        if asked["shown"]:
            parts.append(_value(asked["shown"], words))
        if asked["deadline"] and asked["deadline"] < _LAST_DATE:
            moment = datetime.fromtimestamp(asked["deadline"], UTC).strftime("%Y-%m-%d %H:%M UTC")
            parts.append(Markup("<p><small>{}</small></p>").format(words.deadline.format(moment)))
        if error:
            alert = Markup('<p role="alert">{}<br><small lang="en">{}</small></p>')
            parts.append(alert.format(words.not_taken, error))
        form = Markup('<form method="post">{}<button>{}</button></form>')
        parts.append(form.format(_joined(_field(each, words) for each in fields), words.send))
        status = 400 if error or any(each.problem for each in fields) else 200
        return self._page(words.question, asked["prompt"] or words.question, _joined(parts), status)

    def thanks(self) -> Response:
        return self._notice(*self.words.thanks, 200)

    def refusal(self, refusal: Refusal) -> Response:
        words = self.words
        said = {403: words.suspended, 404: words.forged, 410: words.closed}
        response = self._notice(*said.get(refusal.status, words.failed), refusal.status)
        response.headers.update(refusal.headers or {})
        return response

    def _notice(self, heading: str, text: str, status: int) -> Response:
        return self._page(heading, heading, Markup("<p>{}</p>").format(text), status)

    def _page(self, title: str, heading: str, body: Markup, status: int) -> Response:
        brand = self._brand
        style, digest = _style(brand.accent)
        logo = Markup('<img src="{}" alt="">').format(brand.logo) if brand.logo else ""
        parts = {"title": title, "heading": heading, "body": body, "style": style, "logo": logo}
        html = _PAGE.format(locale=self._locale, brand=brand.title, **parts)
        headers = {
            "Content-Security-Policy": _POLICY.format(digest),
            "Cache-Control": "no-store",
            # With `no-referrer` a browser hides the form's origin, which an open server needs.
            "Referrer-Policy": "same-origin",
        }
        return Response(html.encode(errors="replace"), status, headers, "text/html")


@cache
def _style(accent: str | None) -> tuple[Markup, str]:
    """The style sheet, and the hash by which the page's policy allows it."""
    text = Path(__file__).with_suffix(".css").read_text("utf-8")
    text += f":root {{ --accent: {accent}; }}" if accent else ""
    return Markup(text), b64encode(sha256(text.encode()).digest()).decode()


def _joined(parts: Iterable[str]) -> Markup:
    return Markup().join(parts)


def _label(name: str) -> str:
    return name[:1].upper() + name[1:].replace("_", " ")


def _value(value: Any, words: Words) -> str:
    if isinstance(value, dict) and value:
        row = Markup("<dt>{}</dt><dd>{}</dd>")
        rows = [row.format(_label(key), _value(each, words)) for key, each in value.items()]
        return Markup("<dl>{}</dl>").format(_joined(rows))
    if isinstance(value, list) and value:
        items = [Markup("<li>{}</li>").format(_value(each, words)) for each in value]
        return Markup("<ol>{}</ol>").format(_joined(items))
    if isinstance(value, bool):
        return words.yes if value else words.no
    return "—" if value in (None, "", [], {}) else str(value)


def _field(field: FormField, words: Words) -> Markup:
    label = words.answer if field.key is None else _label(field.key)
    notes = [{"lines": words.as_lines, "json": words.as_json}.get(field.kind)]
    note = ", ".join(filter(None, [*notes, words.optional * field.is_optional]))
    parts = [_choices(field, words)] if field.choices else []
    if field.kind != "choice":
        parts.append(_box(field, label, words))
    if field.problem:
        parts.append(Markup('<p role="alert">{}</p>').format(field.problem))
    whole = Markup("<fieldset><legend>{} <small>{}</small></legend>{}</fieldset>")
    return whole.format(label, note, _joined(parts))


def _choices(field: FormField, words: Words) -> Markup:
    required = " required" if field.kind == "choice" and not field.is_optional else ""
    radio = Markup('<label><input type="radio" name="{}" value="{}"{}{}>{}</label>')
    radios = (
        radio.format(field.name, text, required, " checked" * (text == field.chosen), shown)
        for text, value in field.choices.items()
        for shown in [_value(value, words)]
    )
    return Markup('<div class="choices">{}</div>').format(_joined(radios))


def _box(field: FormField, label: str, words: Words) -> Markup:
    named = Markup('name="{}" aria-label="{}"').format(field.name, label)
    if field.kind in ("int", "number"):
        step, required = (
            "1" if field.kind == "int" else "any",
            " required" * (not field.is_optional),
        )
        number = Markup('<input type="number" {} step="{}" value="{}"{}>')
        return number.format(named, step, field.written, required)
    rows, hint = (1, words.or_text) if field.choices else (3, "")
    # A browser drops the first line break inside the element.
    area = Markup('<textarea {} rows="{}" placeholder="{}">\n{}</textarea>')
    return area.format(named, rows, hint, field.written)
