"""Who may use the console and Slack: the settings' `people`, and the ledger's users."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeVar, cast, get_args

from stayhand.ledger import history, tokens, users
from stayhand.ledger.session import Session
from stayhand.ledger.store import Ledger
from stayhand.ledger.users import REMOVED, User
from stayhand.model.errors import BadInput, Error, NotFound
from stayhand.model.text import did_you_mean, identifier
from stayhand.oversight.delegate import Member, Role

if TYPE_CHECKING:
    from stayhand.settings import Person, Settings

# What a token in the ledger is for.
SESSION = "session"
API = "api"

T = TypeVar("T")


def find_member(
    ledger: Ledger,
    settings: "Settings | None",
    *,
    name: str | None = None,
    email: str | None = None,
    slack: str | None = None,
) -> Member | None:
    """The one person with that name, email address or Slack member id, as they stand now."""
    people = settings.people if settings else {}
    listed = [
        (key, person)
        for key, person in people.items()
        if (name and key.lower() == name.lower())
        or (email and person.email and _same_address(person.email, email))
        or (slack and person.slack == slack)
    ]
    if len(listed) > 1:
        return None  # a decision must be one person's
    name, person = listed[0] if listed else (name, None)
    if not name:
        return None
    return _combined(name, person, ledger.read(lambda session: users.get(session, name)))


def members(ledger: Ledger, settings: "Settings | None") -> list[Member]:
    names = {user.name for user in ledger.read(users.everyone)} | set(
        map(str.lower, settings.people if settings else ())
    )
    return [member for name in sorted(names) if (member := find_member(ledger, settings, name=name))]


def with_passwords(ledger: Ledger) -> set[str]:
    return {user.name for user in ledger.read(users.everyone) if user.password_hash}


class Entry(NamedTuple):
    member: Member
    has_password: bool
    tokens: int


class Roster:
    """Changes to the ledger's users. Each is recorded in the history."""

    def __init__(self, ledger: Ledger, settings: "Settings | None", *, by: str, via: str) -> None:
        self._ledger, self._settings, self._by, self._via = ledger, settings, by, via

    def member(self, name: str) -> Member:
        if found := find_member(self._ledger, self._settings, name=name):
            return found
        names = [member.name for member in members(self._ledger, self._settings)]
        raise NotFound(f"there is no user {name!r:.60}; {did_you_mean(name, names)}")

    def role_in_settings(self, name: str) -> Role:
        people = self._settings.people if self._settings else {}
        return next((person.role for key, person in people.items() if key.lower() == name.strip().lower()), "viewer")

    def overview(self) -> list[Entry]:
        found, passwords = members(self._ledger, self._settings), with_passwords(self._ledger)
        return self._ledger.read(
            lambda s: [Entry(m, m.name.lower() in passwords, _live_tokens(s, m.name)) for m in found]
        )

    def add(self, member: Member, password_hash: str | None = None) -> Member:
        name = identifier(member.name, "a user's name").strip()
        tenants = None if member.tenants is None else sorted({identifier(t, "a tenant") for t in member.tenants})

        def insert(session: Session) -> None:
            if (user := users.get(session, name)) and user.role != REMOVED:
                raise Error(f"there is already a user {name}; to change their role or tenants, remove them first")
            users.save(session, User(name, password_hash, member.role, tenants))
            _revoke(session, name, SESSION, API)  # whoever had the name before

        self._record("user_added", name, insert, role=member.role, tenants=tenants)
        return self.member(name)

    def remove(self, name: str) -> None:
        name = self.member(name).name

        def bar(session: Session) -> None:
            users.save(session, User(name, None, REMOVED, []))
            _revoke(session, name, SESSION, API)

        self._record("user_removed", name, bar)

    def set_password(self, name: str, password_hash: str) -> None:
        """It signs them out everywhere."""
        name = self.member(name).name

        def change(session: Session) -> None:
            if not (user := users.get(session, name)) or user.role == REMOVED:
                raise BadInput(f"{name} is only in the settings; give them a password with `stayhand users add`")
            users.save(session, user._replace(password_hash=password_hash))
            _revoke(session, name, SESSION)

        self._record("password_changed", name, change)

    def issue_token(self, name: str, lifetime: int) -> str:
        name = self.member(name).name
        return self._record("token_issued", name, lambda s: tokens.issue(s, API, name.lower(), s.now + lifetime))

    def revoke_tokens(self, name: str) -> None:
        name = self.member(name).name
        self._record("tokens_revoked", name, lambda session: _revoke(session, name, API))

    def _record(self, event: str, name: str, change: Callable[[Session], T], **detail: object) -> T:
        def recorded(session: Session) -> T:
            result = change(session)
            history.note(session, event, {"user": name, **detail}, by=self._by, via=self._via)
            return result

        return self._ledger.transact(users.LOCK, recorded)


def _live_tokens(session: Session, name: str) -> int:
    held = tokens.held_by(session, API, name.lower())
    return sum(token.expires_at is None or token.expires_at > session.now for token in held)


def _revoke(session: Session, name: str, *purposes: str) -> None:
    for purpose in purposes:
        tokens.revoke_all(session, purpose, name.lower())


def _same_address(ours: str, given: str) -> bool:
    # As bytes only ASCII changes case. As text, the Kelvin sign would pass for a k.
    return ours.encode(errors="replace").lower() == given.encode(errors="replace").lower()


def _combined(name: str, person: "Person | None", user: User | None) -> Member | None:
    """Where both the settings and the ledger give a role or tenants, the narrower holds."""
    if user is None:
        return Member(name, person.role, person.tenants) if person else None
    if user.role == REMOVED:
        return None
    role = cast("Role", user.role)
    if person is None:
        return Member(user.name, role, user.tenants)
    if "role" in person.model_fields_set:
        role = min(role, person.role, key=get_args(Role).index)
    given = [set(tenants) for tenants in (person.tenants, user.tenants) if tenants is not None]
    return Member(name, role, sorted(set.intersection(*given)) if given else None)
