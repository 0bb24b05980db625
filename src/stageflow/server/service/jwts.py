"""Checking the JWTs of the host's own login."""

import asyncio
import os
import time
from http.client import HTTPException
from math import inf
from typing import Any, Final
from urllib.parse import urlsplit

import jwt

from stageflow.config import Auth, ConfigError
from stageflow.server.callers import TENANT_ROLES, Caller
from stageflow.server.db.database import logger
from stageflow.server.errors import RETRY_SOON, Refusal, unauthorized
from stageflow.server.loopback import is_loopback
from stageflow.server.service.coalesced import Coalesced
from stageflow.server.service.tenants import is_tenant_id

KEYS_FRESH_SECONDS = 300.0
BETWEEN_FETCHES_SECONDS = 1.0
_FETCH_SECONDS: Final = 5
_CLOCK_SKEW_SECONDS: Final = 30
"""How far ahead the login's clock may be. `exp` gets no such grace."""
_SHORTEST_SECRET: Final = 32
_LONGEST_JWT: Final = 16_000
_MOST_KEPT: Final = 2_000
_PUBLIC_KEY_TYPES: Final = ("RSA", "EC", "OKP")


class Jwts:
    def __init__(self, auth: Auth) -> None:
        self._auth = auth
        self._secret = _secret(auth.secret) if auth.secret else None
        self._key_set = _KeySet(auth.jwks_url) if auth.jwks_url else None
        self._verified: dict[str, tuple[Caller, jwt.PyJWK | None]] = {}

    async def caller(self, token: str) -> Caller:
        """Raises a `Refusal` that says what is wrong with the token."""
        if self._key_set:
            await self._key_set.renew_if_old()
        caller, key = self._verified.get(token) or (None, None)
        if caller is None or (self._key_set and not self._key_set.has(key)):
            try:
                caller, key = await self._verify(token)
            except (jwt.PyJWTError, RecursionError) as error:
                raise unauthorized(f"the JWT is refused: {str(error)[:200]}") from None
            if len(self._verified) >= _MOST_KEPT:
                self._verified.clear()
            self._verified[token] = caller, key
        if (caller.expires or 0) <= time.time():
            raise unauthorized("the JWT is refused: it has expired")
        return caller

    async def _verify(self, token: str) -> tuple[Caller, jwt.PyJWK | None]:
        if len(token) > _LONGEST_JWT:
            raise jwt.InvalidTokenError(f"it is over {_LONGEST_JWT:,} characters")
        auth, key = self._auth, None
        if self._key_set:
            key = await self._key_set.key(jwt.get_unverified_header(token).get("kid"))
        trusted = key or self._secret
        assert trusted, "the configuration has one or the other"
        claims = jwt.decode(
            token,
            trusted,
            [key.algorithm_name if key else "HS256"],
            {"require": ["exp", "iss", "aud", "sub", auth.tenant_claim]},
            audience=auth.audience,
            issuer=auth.issuer,
            leeway=_CLOCK_SKEW_SECONDS,
        )
        return self._caller(claims), key

    def _caller(self, claims: dict[str, Any]) -> Caller:
        auth = self._auth
        tenant, role = claims[auth.tenant_claim], claims.get(auth.role_claim)
        if type(tenant) is int:
            tenant = str(tenant)
        if not isinstance(tenant, str) or not is_tenant_id(tenant):
            raise jwt.InvalidTokenError(f"its {auth.tenant_claim!r} is not a tenant's id")
        if not claims["sub"].isprintable() or not 0 < len(claims["sub"]) <= 255:
            raise jwt.InvalidTokenError("its 'sub' is not 1 to 255 printable characters")
        if role is not None and role not in TENANT_ROLES:
            raise Refusal(403, f"a JWT's {auth.role_claim!r} is one of {', '.join(TENANT_ROLES)}")
        return Caller(tenant, role or "viewer", claims["sub"], int(claims["exp"]))


class _KeySet:
    """The login's public keys. While its server is down, those last seen stay in use."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        if parts.scheme != "https" and not (
            parts.scheme == "http" and is_loopback(parts.hostname or "")
        ):
            raise ConfigError("auth.jwks_url: expected an https:// URL, or http:// on loopback")
        self._client = jwt.PyJWKClient(url, cache_jwk_set=False, timeout=_FETCH_SECONDS)
        self._keys: list[jwt.PyJWK] = []
        self._is_down = False
        self._fetched = self._tried = -inf
        self._fetch = Coalesced(self._fetch_now)
        self._renewal: asyncio.Task[None] | None = None

    def has(self, key: jwt.PyJWK | None) -> bool:
        return key in self._keys

    async def renew_if_old(self) -> None:
        """A busy server does so early and meanwhile. After a quiet time the request waits, or a
        key that was withdrawn long ago would work once more."""
        age = time.monotonic() - self._fetched
        if age > KEYS_FRESH_SECONDS / 2 and self._keys:
            if self._renewal is None or self._renewal.done():
                self._renewal = asyncio.create_task(self._fetch())
            if age > KEYS_FRESH_SECONDS and not self._is_down:
                await asyncio.shield(self._renewal)

    async def key(self, key_id: str | None) -> jwt.PyJWK:
        key = self._find(key_id)
        if key is None:
            await self._fetch()  # the login may have a new key
            key = self._find(key_id)
        if key is not None:
            return key
        if self._is_down:
            raise Refusal(503, "the login's key server cannot be reached", headers=RETRY_SOON)
        raise jwt.InvalidTokenError("the login has no key of its 'kid'")

    def _find(self, key_id: str | None) -> jwt.PyJWK | None:
        found = [key for key in self._keys if key_id in (None, key.key_id)]
        return found[0] if len(found) == 1 else None

    async def _fetch_now(self) -> None:
        # Anyone can name an unknown key, and must not flood the login through us.
        await asyncio.sleep(max(self._tried + BETWEEN_FETCHES_SECONDS - time.monotonic(), 0))
        try:
            found = await asyncio.to_thread(self._client.fetch_data)
            # PyJWT takes an empty set for a broken one, but it withdraws every key.
            keys = [] if found.get("keys") == [] else jwt.PyJWKSet.from_dict(found).keys
        except (jwt.PyJWTError, OSError, HTTPException, ValueError) as error:
            logger.warning("cannot read the keys at auth.jwks_url: %s", error)
            self._is_down = True
        else:
            self._keys = [key for key in keys if _signs(key)]
            self._is_down, self._fetched = False, time.monotonic()
        self._tried = time.monotonic()


def _signs(key: jwt.PyJWK) -> bool:
    """A symmetric key in a public set would let anyone sign."""
    return key.key_type in _PUBLIC_KEY_TYPES and key.public_key_use in ("sig", None)


def _secret(variable: str) -> jwt.Key:
    secret = os.fsencode(os.environ.get(variable, ""))
    if len(secret) < _SHORTEST_SECRET:
        raise ConfigError(
            f"auth.secret: the environment variable {variable} must hold the login's HS256 key, "
            f"of {_SHORTEST_SECRET} bytes or more"
        )
    try:
        return jwt.Key.load(secret, "HS256")
    except jwt.InvalidKeyError:
        raise ConfigError(
            f"auth.secret: {variable} holds a public or private key; for those, give jwks_url"
        ) from None
