"""Addresses that need no sign-in: a webhook's, and a question's page.

The token in one is its tenant and a row's key, encrypted. So a forged one is refused without a
query, and a true one is on its tenant's account before anything is read.
"""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import Final, Literal, NamedTuple

import sqlalchemy as sa
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from stageflow.server.db.tables import link_key
from stageflow.server.errors import not_found

Kind = Literal["hooks", "answer"]
"""Also the first part of its path."""

_KEY_BYTES: Final = 16
_MOST_DEAD: Final = 10_000


class Link(NamedTuple):
    tenant: str
    key: str
    """32 hexadecimal digits."""


class Links:
    def __init__(self) -> None:
        self._dead: dict[str, None] = {}

    def note_dead(self, key: str) -> None:
        """From now on it is refused as a forged one is, so deleting a trigger ends its flood."""
        self._dead[key] = None
        if len(self._dead) > _MOST_DEAD:
            del self._dead[next(iter(self._dead))]

    def load_key(self, connection: sa.Connection) -> None:
        self._cipher = AESSIV(bytes.fromhex(connection.execute(link_key.select()).scalar_one()))

    def path(self, kind: Kind, link: Link) -> str:
        """The same for the same link, in every process."""
        plain = bytes.fromhex(link.key) + link.tenant.encode()
        token = urlsafe_b64encode(self._cipher.encrypt(plain, [kind.encode()]))
        return f"/{kind}/{token.decode().rstrip('=')}"

    def read(self, kind: Kind, token: str) -> Link:
        try:
            plain = self._cipher.decrypt(urlsafe_b64decode(token + "=="), [kind.encode()])
        except (ValueError, InvalidTag):
            raise not_found("link") from None
        link = Link(plain[_KEY_BYTES:].decode(), plain[:_KEY_BYTES].hex())
        # Decoding forgives stray characters and spare bits.
        if self.path(kind, link) != f"/{kind}/{token}" or link.key in self._dead:
            raise not_found("link")
        return link
