"""`mcp`: a gate in front of an MCP server."""

import logging
import os
import re
from typing import Annotated

import typer

from stayhand.cli.common import AsOption, StoreOption, checked_name, login, on_same_store
from stayhand.model.errors import BadInput
from stayhand.model.run import DEFAULT_TENANT

_HTTP = "Over HTTP"


def register(app: typer.Typer) -> None:
    app.command(context_settings={"allow_interspersed_args": False})(mcp)


def mcp(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="What starts the server, or its URL.")],
    policy: Annotated[str | None, typer.Option(metavar="FILE", help="Your policy, which overrides the kits'.")] = None,
    kit: Annotated[list[str] | None, typer.Option(metavar="NAME", help="files, memory, git or sqlite.")] = None,
    trust_annotations: Annotated[
        bool, typer.Option("--trust-annotations", help="Let through unlisted tools that say they are read-only.")
    ] = False,
    elicit: Annotated[bool, typer.Option(help="Ask the client's user, if the policy has no approver groups.")] = True,
    name: Annotated[str | None, typer.Option(callback=checked_name, help="The gate's name.")] = None,
    run: Annotated[str | None, typer.Option(callback=checked_name, help="The run that calls belong to.")] = None,
    tenant: Annotated[str, typer.Option(callback=checked_name, help="The runs' tenant.")] = DEFAULT_TENANT,
    account: Annotated[str | None, typer.Option(callback=checked_name, help="The runs' account.")] = None,
    surface: Annotated[str | None, typer.Option(callback=checked_name, help="The runs' surface.")] = None,
    header: Annotated[
        list[str] | None, typer.Option(help="'Name: value', for a server at a URL. $VARIABLES are filled in.")
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Serve here, instead of on stdio.", rich_help_panel=_HTTP)
    ] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.", rich_help_panel=_HTTP)] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, typer.Option(help="Another name to accept in Host and Origin.", rich_help_panel=_HTTP)
    ] = None,
    tokens: Annotated[
        str | None, typer.Option(metavar="FILE", help="Bearer tokens, and whom each acts for.", rich_help_panel=_HTTP)
    ] = None,
    no_auth: Annotated[
        bool, typer.Option("--no-auth", help="Let in every program on this machine.", rich_help_panel=_HTTP)
    ] = False,
    settings: Annotated[str | None, typer.Option(metavar="FILE", help="Default: STAYHAND_SETTINGS.")] = None,
    person: AsOption = None,
    store: StoreOption = None,
) -> None:
    """Guard an MCP server: previews, limits, approvals, a stop switch and undo."""
    from stayhand.mcp import log, namesakes, naming, stdio
    from stayhand.mcp.callers import Caller, read_tokens
    from stayhand.mcp.declared import Guards
    from stayhand.mcp.guarded import GuardedServer
    from stayhand.mcp.session import Proxy
    from stayhand.mcp.upstream import is_url

    caller = Caller(tenant=tenant, account=account, surface=surface, elicit=elicit, run=run)
    if port is None and (tokens or no_auth or allow_host):
        raise BadInput("--tokens, --no-auth and --allow-host go with --port")
    if port is not None and bool(tokens) == no_auth:
        raise BadInput("--port needs either --tokens FILE or, to let in every program on this machine, --no-auth")
    if tokens and caller != Caller():
        raise BadInput("with --tokens, the file says whom each caller acts for; leave out the options that do")
    callers = read_tokens(tokens) if tokens else caller
    headers = dict(map(_header, header or []))
    if headers and not is_url(command):
        raise BadInput("--header goes with a server at a URL")
    guards = Guards(kit or [], policy, command, headers)
    gate = name or naming.gate_name(command, headers)
    server = GuardedServer(
        command, guards, name=gate, store=store, settings=settings, trust_annotations=trust_annotations
    )
    ledger = server.gate.ledger
    where = None if ledger.is_default and "STAYHAND_STORE" not in os.environ else ledger.driver.name
    proxy = Proxy(
        server, command, headers, person or login(), lambda id: on_same_store(f"stayhand approve {id}", where)
    )
    logging.getLogger("stayhand").addHandler(log.Handler())
    if name is None:
        namesakes.refuse_a_fresh_start(server.gate)
    try:
        if port is None:
            raise typer.Exit(stdio.serve(proxy, caller))
        from stayhand.mcp import http

        raise typer.Exit(http.serve(proxy, callers, host, port, allow_host or []))
    finally:
        log.flush()


def _header(text: str) -> tuple[str, str]:
    if unset := [name for name in re.findall(r"\$\{?([A-Z][A-Z_0-9]+)\b", text) if name not in os.environ]:
        raise BadInput(f"a --header uses ${unset[0]}, which is not set")
    name, colon, value = os.path.expandvars(text).partition(":")
    if not (colon and name.strip() and (name + value).isascii() and (name + value).isprintable()):
        raise BadInput("give each --header as 'Name: value', in plain ASCII")
    return name.strip().lower(), value.strip()
