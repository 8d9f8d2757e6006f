"""`users add`, `list`, `remove`, `password` and `token`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from stayhand.cli.common import AsOption, JsonOption, StoreOption, checked_name, open_operator, print_json
from stayhand.cli.screen import say, suggest
from stayhand.model.errors import BadInput
from stayhand.model.instants import format_duration, parse_duration
from stayhand.model.text import listed

if TYPE_CHECKING:
    from stayhand.oversight.delegate import Member
    from stayhand.oversight.people import Roster

SettingsOption = Annotated[
    str | None, typer.Option("--settings", metavar="FILE", help="The settings. Default: STAYHAND_SETTINGS.")
]
NameArgument = Annotated[str, typer.Argument(callback=checked_name, help="As the policy's groups name them.")]


class Role(StrEnum):
    viewer = "viewer"
    approver = "approver"
    admin = "admin"


def register(app: typer.Typer) -> None:
    users = typer.Typer(no_args_is_help=True, help="Manage who can use the console and its API.")
    users.command()(add)
    users.command("list")(list_users)
    for command in (remove, password, token):
        users.command()(command)
    app.add_typer(users, name="users")


def add(
    name: NameArgument,
    role: Annotated[
        Role | None,
        typer.Option(
            help="Viewers look, approvers decide and stop, admins resume. Default: as in the settings, or viewer."
        ),
    ] = None,
    tenant: Annotated[list[str] | None, typer.Option(help="Only this tenant. May be repeated.")] = None,
    no_password: Annotated[bool, typer.Option("--no-password", help="For someone who needs only a token.")] = False,
    settings: SettingsOption = None,
    by: AsOption = None,
    store: StoreOption = None,
) -> None:
    """Add a user. The password is asked for, or read from standard input."""
    from stayhand.oversight.delegate import Member

    with _roster(store, settings, by) as roster:
        wanted = role.value if role else roster.role_in_settings(name)
        member = roster.add(Member(name, wanted, tenant or None), None if no_password else _new_password())
    say(f"Added {member.name}: {_reach(member)}.")
    if member.role != wanted:
        say(f"The settings' `people` gives them only the role {member.role}. Change it there to make them {wanted}.")


def list_users(settings: SettingsOption = None, store: StoreOption = None, as_json: JsonOption = False) -> None:
    """List the ledger's users and the settings' people."""
    with _roster(store, settings) as roster:
        found = roster.overview()
    if as_json:
        return print_json([{**e.member._asdict(), "password": e.has_password, "tokens": e.tokens} for e in found])
    width = max((len(entry.member.name) for entry in found), default=0) + 2
    for member, has_password, tokens in found:
        keys = ["password"] * has_password + [f"{tokens} token{'s' * (tokens > 1)}"] * bool(tokens)
        say("; ".join([_reach(member), *keys]), label=member.name.ljust(width), label_style="bold")
    return None if found else suggest("There are no users. To add one:", "users add NAME --role admin", store)


def remove(name: NameArgument, settings: SettingsOption = None, by: AsOption = None, store: StoreOption = None) -> None:
    """Bar someone at once from the console, the API and Slack, even if the settings list them."""
    with _roster(store, settings, by) as roster:
        roster.remove(name)
    say(f"Removed {name}, with their sessions and tokens.")


def password(
    name: NameArgument, settings: SettingsOption = None, by: AsOption = None, store: StoreOption = None
) -> None:
    """Set a user's password, and sign them out everywhere."""
    with _roster(store, settings, by) as roster:
        roster.set_password(roster.member(name).name, _new_password())
    say(f"Changed the password of {name}, and ended their sessions.")


def token(
    name: NameArgument,
    expires: Annotated[str, typer.Option(metavar="DURATION", help="How long it lasts.")] = "90d",
    revoke: Annotated[bool, typer.Option("--revoke", help="End all of their tokens instead.")] = False,
    settings: SettingsOption = None,
    by: AsOption = None,
    store: StoreOption = None,
) -> None:
    """Print a new API token, with that user's role and tenants."""
    with _roster(store, settings, by) as roster:
        if revoke:
            roster.revoke_tokens(name)
            return say(f"Revoked every token of {name}.")
        lifetime = parse_duration(expires)
        print(roster.issue_token(name, lifetime))
    return print(f"stayhand: it lasts {format_duration(lifetime)}, and cannot be shown again", file=sys.stderr)


@contextmanager
def _roster(store: str | None, settings: str | None, by: str | None = None) -> Iterator["Roster"]:
    from stayhand.oversight.people import Roster
    from stayhand.settings import load_settings

    with open_operator(store, by) as operator:
        yield Roster(operator.ledger, load_settings(settings), by=operator.name, via="cli")


def _new_password() -> str:
    """Never from an option, which other users and the shell's history would see."""
    try:
        from stayhand.console.passwords import hash_password
    except ModuleNotFoundError as error:
        raise BadInput("passwords need an extra: install stayhand[console]") from error

    if sys.stdin.isatty():
        return hash_password(typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    return hash_password(sys.stdin.readline().removeprefix("\ufeff").rstrip("\r\n"))


def _reach(member: "Member") -> str:
    return f"{member.role}, {'every tenant' if member.tenants is None else listed(member.tenants, 20) or 'no tenant'}"
