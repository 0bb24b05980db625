"""The guide to putting StageFlow inside a product, with its files as it prints them."""

import os
import re
import socket
from pathlib import Path

import pytest

from tests.support.forking import run_python

PAGE = Path(__file__).parent.parent / "docs/guides/your-product.md"
FILE = re.compile(r'^```\w+ title="(.+?)"\n(.*?)^```', re.MULTILINE | re.DOTALL)
KEYS = {"STAGEFLOW_SECRET_KEY": "0123456789abcdef" * 4, "NOTICE_KEY": "whsec_" + "a2V5" * 11}

ACCOUNTS = """
from types import SimpleNamespace

told = []
tell_customer = told.append

def signed_in(request):
    return request.cookies.get("user") and SimpleNamespace(company="acme", email="ann@acme.test")
"""

VISIT = """
import os, sys
from datetime import UTC, datetime
from standardwebhooks import Webhook
from starlette.testclient import TestClient

sys.path.insert(0, os.getcwd())
import accounts, product

with TestClient(product.app) as browser:
    assert browser.get("/flows/api/usage").status_code == 401
    browser.cookies["user"] = "ann"
    browser.portal.call(product.sign_up, "acme")
    for _ in range(2):
        browser.portal.call(product.add_credit, "acme", "5.00", "order-1")
    assert browser.get("/flows/api/usage").json()["credit"]["balance"] == "5"
    assert browser.portal.call(product.invoice, "acme") == []
    assert browser.put("/flows/api/secrets/CRM_KEY", json={"value": "a key"}).status_code == 204
    assert "https://app.example.com" in browser.get("/flows/").headers["Content-Security-Policy"]

    now, body = datetime.now(UTC), '{"type": "run.completed"}'
    signature = Webhook(os.environ["NOTICE_KEY"]).sign("1", now, body)
    headers = {"id": "1", "timestamp": str(int(now.timestamp())), "signature": signature}
    browser.post("/notices", content=body, headers={f"webhook-{k}": v for k, v in headers.items()})
    assert accounts.told == [{"type": "run.completed"}]
"""


def test_the_guides_product_signs_up_sells_credit_and_takes_a_notice(tmp_path):
    pytest.importorskip("dbos")
    # Whatever the server sends goes to a socket of this test's, and not to the guide's address.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        own = f"http://127.0.0.1:{listener.getsockname()[1]}/notices"
        page = PAGE.read_text("utf-8").replace("https://app.example.com/notices", own)
        for name, text in [*FILE.findall(page), ("accounts.py", ACCOUNTS)]:
            (tmp_path / name).write_text(text, "utf-8")
        done = run_python("-c", VISIT, cwd=tmp_path, env={**os.environ, **KEYS})
    assert done.returncode == 0, done.stderr
