"""`stageflow token`, `usage`, and what `serve` says when it cannot start."""

import csv

import pytest

from stageflow.config import load_config
from tests.server.deployment import JANUARY_2020, Client, Deployment, at_once
from tests.server.graphs import chain, spend, wait


def test_a_token_is_printed_once_and_can_be_revoked(server):
    created = server.command("token", "create", "--tenant", "acme", "--plan", "basic")
    assert (created.returncode, created.stderr) == (0, "")
    (token,) = created.stdout.splitlines()
    with Client(server.server.url, token) as client:
        meta = client.ok("GET", "/api/meta")
        assert (meta["tenant"], meta["plan"]) == ("acme", "basic")
        listed = server.command("token", "list").stdout
        (token_id,) = (line.split()[0] for line in listed.splitlines() if " acme " in line)
        assert token.startswith(token_id) and token not in listed
        assert server.command("token", "revoke", token_id).returncode == 0
        client.ok("GET", "/api/meta", 401)


def test_usage_is_priced_and_no_cell_starts_a_formula(server):
    tenant = '=HYPERLINK("x",1)'
    server.client(tenant=tenant).run(chain(spend(charge=1_234_567)))
    report = server.command("usage", "--csv", "--tenant", tenant).stdout
    rows = {row["meter"]: row for row in csv.DictReader(report.splitlines())}
    assert {row["tenant"] for row in rows.values()} == {f"'{tenant}"}
    assert (rows["tokens"]["amount"], rows["tokens"]["cost"]) == ("1234567", "2.469134")
    assert (rows["steps"]["amount"], rows["steps"]["cost"]) == ("3", "")
    assert "1,234,567" in server.command("usage").stdout


def test_usage_lines_up_whatever_the_names_are(deployment):
    deployment.bill("東京", JANUARY_2020, "tokens", 1_500_000, "0.000002")
    deployment.bill("acme", JANUARY_2020, "a\x1bb", 0.5)
    assert deployment.command("usage", "--month", "2020-01").stdout.splitlines() == [
        "Usage in 2020-01, in USD. The month turns on 2020-02-01, UTC.",
        "  tenant  meter      amount     price  cost",
        r"  acme    a\x1bb        0.5",
        "  acme    total                        0.00",
        "  東京    tokens  1,500,000  0.000002  3.00",
        "  東京    total                        3.00",
    ]


@pytest.mark.empty_database
def test_tokens_can_be_made_while_a_server_sets_up_a_new_database(deployment):
    server = deployment.launch("serve", "--port", "0")
    words = ("token", "create", "--plan", "pro", "--tenant")
    made = at_once(3, lambda number: deployment.command(*words, f"t{number}"))
    assert [(done.returncode, done.stderr) for done in made] == [(0, "")] * 3
    for number, done in enumerate(made):
        with Client(server.ready().url, done.stdout.strip()) as client:
            assert client.ok("GET", "/api/meta")["tenant"] == f"t{number}"


def test_a_mistake_gets_one_line(one_process):
    port = one_process.server.url.rpartition(":")[2]
    for words, cause in {
        ("token", "create", "--tenant", "a", "--plan", "gold"): "no plan 'gold'",
        ("token", "create", "--tenant", "(open)", "--plan", "pro"): "--tenant",
        ("token", "create", "--tenant", "a", "--plan", "pro", "--role", "operator"): "--role",
        ("token", "create", "--operator", "--tenant", "a"): "--operator",
        ("token", "create", "--tenant", "planless"): "needs one of",
        ("token", "revoke", "sf_0"): "no such token",
        ("tenant", "suspend", "nobody"): "no such tenant",
        ("tenant", "set", "a", "--plan", "pro", "--metadata", "[]"): "a JSON object",
        ("usage", "--month", "May"): "--month",
        ("serve", "--port", port): "already in use",
    }.items():
        done = one_process.command(*words)
        assert (done.returncode, done.stdout) == (2, ""), words
        assert cause in done.stderr and len(done.stderr.splitlines()) == 1


def test_a_database_that_cannot_be_opened_is_named(tmp_path):
    with Deployment(tmp_path, f"sqlite:///{tmp_path}/missing/runs.db") as deployment:
        done = deployment.command("worker")
    assert done.returncode == 2 and "missing/runs.db" in done.stderr
    assert "Traceback" not in done.stderr


def test_resume_leaves_a_tenants_run_to_the_server_that_bills_it(server):
    state = server.client().run(chain(wait()))
    store = load_config(server.folder / "stageflow.toml").database
    done = server.command("resume", state["id"], "--store", store, "--no-plan", "--answer", "{}")
    assert done.returncode == 2 and "is the server's" in done.stderr
