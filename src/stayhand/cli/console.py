"""`console`."""

import os
import sys
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlsplit

import typer

from stayhand.cli.common import AsOption, StoreOption, checked_name, load_gate, open_operator
from stayhand.cli.running import ending_signals
from stayhand.cli.users import SettingsOption
from stayhand.model.errors import BadInput
from stayhand.model.text import visible
from stayhand.oversight.listening import listen

if TYPE_CHECKING:
    from fastapi import FastAPI

_GRACE = 5  # seconds for requests in hand at shutdown


def register(app: typer.Typer) -> None:
    app.command()(console)


def console(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8400,
    host: Annotated[str, typer.Option(callback=checked_name, help="The address to listen on.")] = "127.0.0.1",
    path: Annotated[
        str | None, typer.Option("--gate", metavar="MODULE:GATE", help="Also run this gate's worker.")
    ] = None,
    settings_file: SettingsOption = None,
    name: AsOption = None,
    store: StoreOption = None,
) -> None:
    """Serve the web console and the JSON API, and deliver notifications."""
    from stayhand.console import create_app  # first, since it says which extra is missing

    # isort: split
    import uvicorn

    from stayhand.console.slack import socket_mode
    from stayhand.model.addresses import is_loopback
    from stayhand.notify import Notifier
    from stayhand.oversight.people import with_passwords
    from stayhand.settings import load_settings

    if settings_file:
        os.environ["STAYHAND_SETTINGS"] = settings_file  # also for a gate that names none
    with ExitStack() as stack:
        operator = stack.enter_context(open_operator(None if path else store, name))
        gate = load_gate(path, store) if path else None
        ledger = gate.ledger if gate else operator.ledger
        settings = load_settings(settings_file or (gate.settings if gate else None))
        has_team = bool(with_passwords(ledger) or settings.oidc)
        if not (has_team or is_loopback(host)):
            raise BadInput(
                f"others could reach {host}, and nobody can sign in yet; "
                "add someone with `stayhand users add NAME --role admin`, or set up `oidc`"
            )
        app = create_app(ledger, settings, hosts=[host], lone_user=None if has_team else operator.name)
        app.root_path = urlsplit(settings.public_url or "").path
        listener = stack.enter_context(closing(listen(host, port)))
        # Uvicorn raises the signal again once it has shut down. That must not end what the worker has in hand.
        received = stack.enter_context(ending_signals())
        notifier = Notifier(ledger, settings)
        stack.callback(notifier.stop)
        notifier.start()
        if gate:
            stack.callback(gate.close, timeout=None)
            gate.start()
        stack.enter_context(socket_mode(ledger, settings))
        if not is_loopback(host) and not (settings.public_url or "").startswith("https://"):
            warning = "passwords and sessions cross the network unencrypted; use an HTTPS proxy, and set public_url"
            print(f"stayhand: {warning}", file=sys.stderr)
        _announce(app, host, listener.getsockname()[1], gate.name if gate else None)
        config = uvicorn.Config(
            app, log_level="warning", access_log=False, server_header=False, ws="none", timeout_graceful_shutdown=_GRACE
        )
        if not received:
            uvicorn.Server(config).run([listener])


def _announce(app: "FastAPI", host: str, port: int, gate: str | None) -> None:
    from stayhand.console.signin import one_time_link

    here = f"http://{f'[{host}]' if ':' in host else host}:{port}{app.root_path}"
    lines = [f"The console for {app.state.ledger.driver.name} is at {here}/"]
    if gate:
        lines.append(f"It is also the worker for {gate}.")
    if app.state.lone_user:
        lines += [f"To sign in as {app.state.lone_user}, open this link. It works once, within an hour:"]
        lines += [f"  {here}{one_time_link(app)}"]
    elif app.state.settings.public_url:
        lines.append(f"People sign in at {app.state.settings.public_url}/")
    print(*map(visible, lines), sep="\n", flush=True)
