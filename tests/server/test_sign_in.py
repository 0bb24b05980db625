"""Signing in with the host's own login: JWTs, and the `authenticate` function."""

import hashlib
import hmac
import json
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import httpx
import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from jwt.utils import base64url_encode
from starlette.testclient import TestClient

from stageflow import Policy
from stageflow.config import Auth, Config, ConfigError, Plan
from stageflow.server import Caller, create_app
from stageflow.server.db import tenants, tokens
from stageflow.server.service import jwts
from tests.server.deployment import Client, Deployment, at_once
from tests.server.graphs import chain

SECRET = "s" * 64
RSA = rsa.generate_private_key(65537, 2048)
PEM = RSA.public_key().public_bytes(
    serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
)
CURVE = ec.generate_private_key(ec.SECP256R1())


def claims(**changes):
    usual = {"iss": "app", "aud": "stageflow", "sub": "ann", "tenant": "acme"}
    given = {**usual, "exp": time.time() + 3600, **changes}
    return {name: value for name, value in given.items() if value is not None}


def signed(key=SECRET, algorithm="HS256", kid=None, **changes):
    key = key and jwt.Key.load(key, algorithm)
    return jwt.encode(claims(**changes), key, algorithm, {"kid": kid} if kid else None)


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def meta(client, token):
    return client.get("/api/meta", headers=bearer(token))


@contextmanager
def served(folder, authenticate=None, **auth):
    settings = Auth("app", "stageflow", **auth) if auth else None
    config = Config(
        root=folder,
        plans={"free": Plan(Policy())},
        auth=settings,
        allow_origins=("https://app.test",),
    )
    app = create_app(config, worker=False, authenticate=authenticate)

    def enrol(connection):
        tenants.next_revision(connection)
        tenants.store(connection, tenants.TenantRow("acme", "free"))
        return tokens.create(connection, None, "operator")[1]

    operator = app.host.records.database.write(enrol)
    with TestClient(app) as client:
        client.operator = bearer(operator)
        yield client


@pytest.fixture(autouse=True)
def secret(monkeypatch):
    monkeypatch.setenv("JWT_SECRET", SECRET)
    monkeypatch.setenv("PEM", PEM.decode())
    monkeypatch.setattr(jwts, "BETWEEN_FETCHES_SECONDS", 0.01)


class Login(ThreadingHTTPServer):
    """Serves `keys` as a key set, or `broken` in its place."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/jwks.json"
        self.keys, self.broken, self.fetches = [public("one", RSA)], None, 0

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.fetches += 1
            status, body = self.server.broken or (200, json.dumps({"keys": self.server.keys}))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass


def public(kid, key):
    kind = jwt.algorithms.RSAAlgorithm if key is RSA else jwt.algorithms.ECAlgorithm
    return {**kind.to_jwk(key.public_key(), as_dict=True), "kid": kid}


@pytest.fixture
def login():
    with Login() as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_jwt_names_a_tenant_and_is_a_viewer_unless_it_names_a_role(tmp_path):
    with served(tmp_path, secret="JWT_SECRET") as client:
        assert meta(client, signed()).json().items() >= {"tenant": "acme", "role": "viewer"}.items()
        for role, status in ((None, 403), ("author", 201)):
            options = {"json": {"pipeline": chain()}, "headers": bearer(signed(role=role))}
            assert client.put("/api/pipelines/p", **options).status_code == status
        assert meta(client, signed(tenant="unknown")).status_code == 403
        for role in ("operator", "admin", ["author"]):
            assert meta(client, token := signed(role=role)).status_code == 403
            assert client.get("/api/admin/tenants", headers=bearer(token)).status_code == 403


def test_a_bad_jwt_is_refused_with_the_reason(tmp_path):
    bad = [
        (signed(exp=time.time() - 1), "expired"),
        (signed(exp=time.time() - 3600), "expired"),
        (signed(exp="soon"), "exp"),
        (signed(exp=float("inf")), "refused"),
        (signed(nbf=time.time() + 3600), "not yet valid"),
        (signed(aud="billing"), "Audience"),
        (signed(iss="another"), "issuer"),
        (signed(tenant="(open)"), "not a tenant's id"),
        (signed(tenant={"id": 1}), "not a tenant's id"),
        (signed(sub="a\0"), "'sub'"),
        (signed("t" * 64), "Signature"),
        (signed(None, "none"), "alg"),
        (signed(SECRET, "HS512"), "alg"),
        (signed(RSA, "RS256"), "alg"),
        (signed(padding="x" * 20_000), "16,000"),
        ("a.b", "segments"),
        *((signed(**{name: None}), f'"{name}"') for name in ("exp", "iss", "aud", "sub", "tenant")),
    ]
    with served(tmp_path, secret="JWT_SECRET", default_plan="free") as client:
        for token, cause in bad:
            response = meta(client, token)
            assert response.status_code == 401 and cause in response.json()["error"], cause
        assert len(client.get("/api/admin/tenants", headers=client.operator).json()["tenants"]) == 1


def test_a_default_plan_creates_a_tenant_once_and_not_after_it_is_deleted(tmp_path):
    names = {"tenant_claim": "org", "role_claim": "access"}
    with served(tmp_path, secret="JWT_SECRET", default_plan="free", **names) as client:
        token = signed(org=42, access="runner", role="author")
        for shown in at_once(4, lambda _: meta(client, token).json()):
            assert (shown["tenant"], shown["plan"], shown["role"]) == ("42", "free", "runner")
        log = client.get("/api/admin/audit?tenant=42", headers=client.operator).json()["entries"]
        assert [(entry["actor"], entry["action"]) for entry in log] == [
            ("sign-in", "tenant.created")
        ]
        client.delete("/api/admin/tenants/42", headers=client.operator).raise_for_status()
        assert meta(client, token).status_code == 403


def test_the_key_decides_the_algorithm(tmp_path, login):
    shared = {"kty": "oct", "kid": "shared", "k": base64url_encode(SECRET.encode()).decode()}
    login.keys += [public("two", CURVE), shared]
    unsigned = signed(kid="one").rpartition(".")[0].encode()
    by_public_key = unsigned + b"." + base64url_encode(hmac.digest(PEM, unsigned, hashlib.sha256))
    with served(tmp_path, jwks_url=login.url) as client:
        for token, status in [
            (signed(RSA, "RS256", "one"), 200),
            (signed(CURVE, "ES256", "two"), 200),
            (signed(CURVE, "ES256", "one"), 401),
            (signed(None, "none", "one"), 401),
            (by_public_key.decode(), 401),
            (signed(kid="shared"), 401),
        ]:
            assert meta(client, token).status_code == status


def test_a_new_key_works_at_once_and_a_withdrawn_one_stops_working(tmp_path, login, monkeypatch):
    old, new = signed(RSA, "RS256", "one"), signed(CURVE, "ES256", "two")
    with served(tmp_path, jwks_url=login.url) as client:
        assert [meta(client, old).status_code for _ in range(5)] == [200] * 5
        assert login.fetches == 1
        login.keys = [public("two", CURVE)]
        assert (meta(client, new).status_code, meta(client, old).status_code) == (200, 401)
        login.keys = [public("one", RSA)]
        monkeypatch.setattr(jwts, "KEYS_FRESH_SECONDS", 0)
        assert meta(client, new).status_code == 401  # even the first request after a quiet time
        assert meta(client, old).status_code == 200
        login.keys = []
        assert meta(client, old).status_code == 401


def test_unknown_keys_do_not_flood_the_key_server(tmp_path, login, monkeypatch):
    monkeypatch.setattr(jwts, "BETWEEN_FETCHES_SECONDS", 0.3)
    tokens = [signed(CURVE, "ES256", f"unknown {number}") for number in range(30)]
    with served(tmp_path, jwks_url=login.url) as client:
        began = time.monotonic()
        assert set(at_once(30, lambda number: meta(client, tokens[number]).status_code)) == {401}
        assert login.fetches <= 1 + (time.monotonic() - began) / 0.3


def test_a_key_server_that_was_never_up_is_an_outage_and_not_a_bad_token(tmp_path, login):
    login.broken, token = (503, ""), signed(RSA, "RS256", "one")
    with served(tmp_path, jwks_url=login.url) as client:
        assert meta(client, token).status_code == 503
        login.broken = None
        assert meta(client, token).status_code == 200


@pytest.mark.parametrize("broken", [(500, ""), (200, "<html>"), (200, '{"keys": [5]}')])
def test_while_the_key_server_is_down_known_keys_work(tmp_path, login, monkeypatch, broken):
    monkeypatch.setattr(jwts, "KEYS_FRESH_SECONDS", 0)
    with served(tmp_path, jwks_url=login.url) as client:
        assert meta(client, signed(RSA, "RS256", "one")).status_code == 200
        login.broken = broken
        response = meta(client, signed(CURVE, "ES256", "two"))
        assert response.status_code == 503 and "key server" in response.text
        assert meta(client, signed(RSA, "RS256", "one", sub="bob")).status_code == 200


def test_a_stream_ends_when_its_jwt_does(tmp_path, sqlite_url):
    auth = '[auth]\nissuer = "app"\naudience = "stageflow"\nsecret = "JWT_SECRET"\n'
    with Deployment(tmp_path, sqlite_url, plans=auth) as deployment:
        deployment.serve()
        run_id = deployment.client(tenant="acme").start(chain(), mode="step")
        with Client(deployment.server.url, signed(exp=time.time() + 5)) as client:
            with pytest.raises(httpx.RemoteProtocolError):
                client.events(run_id)
            assert "expired" in client.ok("GET", "/api/meta", 401)["error"]


@pytest.mark.parametrize(
    ("auth", "cause"),
    [
        ({"secret": "UNSET"}, "UNSET must hold"),
        ({"secret": "PEM"}, "give jwks_url"),
        ({"jwks_url": "http://login.test/"}, "https://"),
    ],
)
def test_an_unsafe_setting_is_refused_at_start_up(tmp_path, auth, cause):
    with pytest.raises(ConfigError, match=cause):
        create_app(Config(root=tmp_path, auth=Auth("app", "stageflow", **auth)))


def test_the_hosts_function_decides_who_calls_and_tokens_still_work(tmp_path):
    sessions = {
        "ann": Caller("acme", "author", "ann"),
        "late": Caller("acme", expires=1),
        "lost": Caller("unknown"),
    }

    async def authenticate(request):
        return sessions.get(request.cookies.get("session"))

    with served(tmp_path, authenticate) as client:
        for session, status in {"ann": 201, "late": 401, "lost": 403, "other": 401}.items():
            options = {"json": {"pipeline": chain()}, "headers": {"Cookie": f"session={session}"}}
            assert client.put("/api/pipelines/p", **options).status_code == status
        assert client.get("/api/admin/tenants", headers=client.operator).status_code == 200


def test_a_mistake_in_the_hosts_function_is_named(tmp_path):
    async def as_dict(request):
        return {"tenant": "acme"}

    with pytest.raises(ConfigError, match="async def"):
        create_app(Config(root=tmp_path), authenticate=lambda request: Caller("acme"))
    with served(tmp_path, as_dict) as client, pytest.raises(TypeError, match="dict, not a Caller"):
        client.get("/api/caller")
    with pytest.raises(TypeError, match="a subject is a string, and not int"):
        Caller("acme", "author", 7)


def test_another_sites_page_cannot_use_the_hosts_cookie_to_change_anything(tmp_path):
    async def authenticate(request):
        return Caller("acme", "author")

    with served(tmp_path, authenticate) as client:
        for headers, status in [
            ({"Sec-Fetch-Site": "cross-site", "Origin": "https://other.test"}, 403),
            ({"Sec-Fetch-Site": "same-site", "Origin": "https://blog.testserver"}, 403),
            ({"Origin": "http://other.test"}, 403),
            ({"Origin": "null"}, 403),
            ({"Sec-Fetch-Site": "same-origin", "Origin": "https://behind-a-proxy.test"}, 201),
            ({"Origin": "http://testserver"}, 201),
            ({"Sec-Fetch-Site": "cross-site", "Origin": "https://app.test"}, 201),
        ]:
            response = client.post("/api/run", json={"pipeline": chain()}, headers=headers)
            assert response.status_code == status, headers
