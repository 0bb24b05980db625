"""Tenants' own secrets, encrypted under keys that the database never sees."""

import json
import os
from base64 import urlsafe_b64encode
from hashlib import sha256
from typing import Final

import sqlalchemy as sa
from cryptography.fernet import Fernet, InvalidToken, MultiFernet

from stageflow.config import Config, ConfigError
from stageflow.server.db import audit, stored_bytes, tenants
from stageflow.server.errors import Refusal, not_found
from stageflow.server.jsontext import dump
from stageflow.server.service.directory import TenantRecord
from stageflow.server.service.tenants import existing

KEY_VARIABLE: Final = "STAGEFLOW_SECRET_KEY"
_SHORTEST_KEY: Final = 32
_AUDIT_BYTES: Final = 500
"""What setting a secret, and removing it again, add to the audit log for good."""


class TenantSecrets:
    """The first key encrypts, and any of them decrypts."""

    def __init__(self, config: Config) -> None:
        self.names = config.tenant_secrets
        self._keys = MultiFernet(_keys()) if self.names else None

    def names_set_by(self, tenant: TenantRecord) -> list[str]:
        return [name for name in self.names if name in tenant.encrypted_secrets]

    def names_unset_by(self, tenant: TenantRecord) -> list[str]:
        return [name for name in self.names if name not in tenant.encrypted_secrets]

    def of(self, tenant: TenantRecord) -> dict[str, str]:
        """Raises `ConfigError` if no key fits one of them."""
        stored = tenant.encrypted_secrets
        return {
            name: self._decrypt(tenant.id, name, stored[name]) for name in self.names_set_by(tenant)
        }

    def check_keys(self, connection: sa.Connection) -> None:
        """Raise `ConfigError` at start-up, and not in some tenant's run, if a key is missing."""
        for row in tenants.listing(connection, None, None) if self.names else ():
            for name in row.secrets.keys() & self.names:
                self._decrypt(row.id, name, row.secrets[name])

    def change(
        self,
        connection: sa.Connection,
        actor: str,
        tenant: TenantRecord,
        name: str,
        value: str | None,
    ) -> None:
        """Store a secret, or with `None` remove it."""
        if name not in self.names:
            known = ", ".join(self.names) or "none"
            raise Refusal(404, f"no such secret (those that a tenant supplies: {known})")
        tenants.next_revision(connection)
        row = existing(connection, tenant.id)
        if value is not None:
            stored_bytes.add(connection, row.id, _AUDIT_BYTES, tenant.plan.max_stored_bytes)
            row.secrets[name] = self._encrypt(row.id, name, value)
        elif row.secrets.pop(name, None) is None:
            raise not_found("secret")
        tenants.store(connection, row)
        action = "secret.removed" if value is None else "secret.set"
        audit.record(connection, actor, action, row.id, name=name)

    def encrypt_again(
        self, connection: sa.Connection, actor: str, drop_unreadable: bool
    ) -> tuple[int, int]:
        """Put every secret under the first key, so that the others can go. Returns how many it
        did, and how many it dropped."""
        if not self.names:
            raise ConfigError("the configuration has no tenant_secrets")
        tenants.next_revision(connection)
        count = dropped = 0
        for row in (row for row in tenants.listing(connection, None, None) if row.secrets):
            # Also those whose names are not configured now, and may be again.
            for name, encrypted in list(row.secrets.items()):
                try:
                    value = self._decrypt(row.id, name, encrypted)
                except ConfigError:
                    if not drop_unreadable:
                        raise
                    del row.secrets[name]
                    audit.record(connection, actor, "secret.removed", row.id, name=name)
                    dropped += 1
                else:
                    row.secrets[name] = self._encrypt(row.id, name, value)
                    count += 1
            tenants.store(connection, row)
        audit.record(connection, actor, "secrets.rekeyed", None, count=count)
        return count, dropped

    def _encrypt(self, tenant: str, name: str, value: str) -> str:
        assert self._keys
        # With its owner and name, so that it is worthless in another row.
        return self._keys.encrypt(dump([tenant, name, value]).encode()).decode()

    def _decrypt(self, tenant: str, name: str, encrypted: str) -> str:
        assert self._keys
        try:
            *place, value = json.loads(self._keys.decrypt(encrypted))
        except InvalidToken:
            place = []
        if place != [tenant, name]:
            raise ConfigError(
                f"no key in {KEY_VARIABLE} decrypts the secret {name} of tenant {tenant!r}; "
                "add the key that it was stored under after a comma, or if that is lost run "
                "`stageflow tenant rekey --drop-unreadable`"
            )
        return str(value)


def _keys() -> list[Fernet]:
    keys = os.environ.get(KEY_VARIABLE, "").replace(",", " ").split()
    if not keys or min(map(len, keys)) < _SHORTEST_KEY:
        raise ConfigError(
            f"tenant_secrets needs a random key of {_SHORTEST_KEY} characters or more in "
            f"{KEY_VARIABLE}; `openssl rand -hex 32` makes one"
        )
    return [Fernet(urlsafe_b64encode(sha256(os.fsencode(key)).digest())) for key in keys]
