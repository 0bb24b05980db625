"""`stageflow tenant` and `stageflow token`. Each imports the server only when it runs."""

from __future__ import annotations

import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import redirect_stdout
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Final, TypeVar

import typer

from stageflow.cli.commands import Commands
from stageflow.cli.errors import Misuse
from stageflow.cli.options import ConfigOption, JsonOption
from stageflow.cli.serving import print_columns, require_server, transact
from stageflow.cli.terminal import as_json, count, err, print_json, printable, say
from stageflow.config import Config, load_config
from stageflow.graph.files import parse_json

if TYPE_CHECKING:
    from pathlib import Path

    from stageflow.server.service.tenants import Tenants

T = TypeVar("T")

ACTOR: Final = "command line"

tenant_commands = Commands(help="Create, change and delete tenants.")
token_commands = Commands(help="Create, list and revoke tokens.")

TenantArgument = Annotated[str, typer.Argument(metavar="ID", help="The tenant.")]
PlanOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The tenant's plan. A new one has the default_plan."),
]


@tenant_commands.command("set")
def set_tenant(
    tenant: TenantArgument,
    plan: PlanOption = None,
    overrides: Annotated[
        str | None, typer.Option(metavar="JSON", help="Keys of a plan, to merge over its own.")
    ] = None,
    metadata: Annotated[
        str | None, typer.Option(metavar="JSON", help="An object that its stages can read.")
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Create a tenant, or change what is given."""
    settings, given = _settings(config), dict[str, Any]({} if plan is None else {"plan": plan})
    for key, text in (("overrides", overrides), ("metadata", metadata)):
        if text is not None:
            given[key] = parse_json(text, f"--{key}")
            if not isinstance(given[key], dict):
                raise Misuse(f"--{key}: expected a JSON object")
    if given.get("overrides"):  # so that a misspelt meter is noticed
        with redirect_stdout(sys.stderr):
            settings.load_stages()
    say("Created." if _change(settings, tenant, given) else "Changed.", to=err())


@tenant_commands.command("list")
def list_tenants(json: JsonOption = False, config: ConfigOption = None) -> None:
    """List the tenants."""
    settings = _settings(config)
    from stageflow.server.db import tenants

    rows = transact(settings, partial(tenants.listing, after=None, limit=None))
    keys = ("id", "plan", "status", "overrides", "metadata")
    if json:
        return print_json([{key: getattr(row, key) for key in keys} for row in rows])
    return print_columns(
        keys[:4],
        [(r.id, r.plan, r.status, as_json(r.overrides) if r.overrides else "") for r in rows],
    )


@tenant_commands.command()
def suspend(tenant: TenantArgument, config: ConfigOption = None) -> None:
    """Let a tenant start nothing and spend nothing. It can still read."""
    _change(_settings(config), tenant, {"status": "suspended"}, must_exist=True)
    say("Suspended.", to=err())


@tenant_commands.command()
def resume(tenant: TenantArgument, config: ConfigOption = None) -> None:
    """Make a suspended tenant active. Its runs go on."""
    _change(_settings(config), tenant, {"status": "active"}, must_exist=True)
    say("Resumed.", to=err())


@tenant_commands.command()
def delete(tenant: TenantArgument, config: ConfigOption = None) -> None:
    """Stop a tenant's runs, and erase all that it stored but for the ledger."""
    _operate(_settings(config), lambda tenants: tenants.delete(printable(tenant)))
    say("Deleted.", to=err())


@tenant_commands.command()
def rekey(
    drop_unreadable: Annotated[
        bool, typer.Option("--drop-unreadable", help="Remove the secrets whose key is lost.")
    ] = False,
    config: ConfigOption = None,
) -> None:
    """Encrypt all tenants' secrets under the first key in STAGEFLOW_SECRET_KEY."""
    settings = _settings(config)
    from stageflow.server.service.secrets import TenantSecrets

    secrets = TenantSecrets(settings)
    done, dropped = transact(settings, lambda c: secrets.encrypt_again(c, ACTOR, drop_unreadable))
    also = f", and dropped {dropped:,}" if dropped else ""
    say(f"Encrypted {count(done, 'secret')} under the first key{also}.", to=err())


@token_commands.command("create")
def create_token(
    tenant: Annotated[str | None, typer.Option(metavar="ID", help="Whose runs and bill.")] = None,
    plan: PlanOption = None,
    role: Annotated[
        str | None, typer.Option(help="approver, viewer, runner, or by default author.")
    ] = None,
    operator: Annotated[
        bool, typer.Option("--operator", help="For the host's backend, and for no tenant.")
    ] = False,
    config: ConfigOption = None,
) -> None:
    """Print a new token, which cannot be shown again. A tenant that is new is created."""
    settings = _settings(config)
    from stageflow.server.callers import TENANT_ROLES
    from stageflow.server.service.tenants import ID_RULE, is_tenant_id

    if operator:
        if (tenant, plan, role) != (None, None, None):
            raise Misuse("--operator: an operator has no --tenant, --plan or --role")
        return print(_operate(settings, lambda t: t.create_token(None, "operator"))[1])
    if tenant is None:
        raise Misuse("either --tenant or --operator is needed")
    if not is_tenant_id(tenant):
        raise Misuse(f"--tenant: {ID_RULE}")
    chosen = next((each for each in TENANT_ROLES if each == (role or "author")), None)
    if chosen is None:
        raise Misuse(f"--role: expected one of {', '.join(TENANT_ROLES)}")
    _change(settings, tenant, {} if plan is None else {"plan": plan})
    return print(_operate(settings, lambda tenants: tenants.create_token(tenant, chosen))[1])


@token_commands.command("list")
def list_tokens(config: ConfigOption = None) -> None:
    """List the tokens by id."""
    settings = _settings(config)
    from stageflow.server.db import tokens

    rows = [
        (token.id, token.tenant, token.role, _utc_minute(token.created), _utc_minute(token.revoked))
        for token in transact(settings, tokens.listing)
    ]
    print_columns(("id", "tenant", "role", "created", "revoked"), rows)


@token_commands.command("revoke")
def revoke_token(
    token: Annotated[str, typer.Argument(help="Its id, or the token itself.")],
    config: ConfigOption = None,
) -> None:
    """Refuse a token from now on. Runs that it started go on."""
    _operate(_settings(config), lambda tenants: tenants.revoke_token(printable(token)))
    say("Revoked.", to=err())


def _settings(config: Path | None) -> Config:
    require_server()
    from stageflow.server.plans import with_a_plan

    return with_a_plan(load_config(config))


def _change(settings: Config, tenant: str, given: dict[str, Any], must_exist: bool = False) -> bool:
    """Returns whether the tenant is new, once every process applies the change."""
    from stageflow.server.service.directory import TRUSTED_SECONDS
    from stageflow.server.service.tenants import TenantChange

    change = TenantChange(**given)
    _, is_new = _operate(settings, lambda tenants: tenants.put(tenant, change, must_exist))
    if given and not is_new:
        time.sleep(TRUSTED_SECONDS)
    return is_new


def _operate(settings: Config, action: Callable[[Tenants], Awaitable[T]]) -> T:
    import asyncio

    from stageflow.server.db.database import Records
    from stageflow.server.service.tenants import Tenants

    async def act() -> T:
        with Records(settings.database) as records:
            return await action(Tenants(settings, records, ACTOR))

    return asyncio.run(act())


def _utc_minute(moment: float | None) -> str:
    return "" if moment is None else time.strftime("%Y-%m-%d %H:%M", time.gmtime(moment))
