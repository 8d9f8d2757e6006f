"""Who is asking: a session's cookie for pages, a bearer token for the API."""

import hmac
import re
from typing import Annotated

from fastapi import Depends, HTTPException, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from stayhand.console.guards import SAFE_METHODS
from stayhand.console.rendering import redirect
from stayhand.ledger import tokens
from stayhand.ledger.session import Session
from stayhand.ledger.store import Ledger
from stayhand.model.instants import HOUR, SECOND
from stayhand.oversight.delegate import Delegate, Member, NotAllowed
from stayhand.oversight.people import API, SESSION, find_member

SESSION_LENGTH = 12 * HOUR
BY_LINK = "link"  # the label of a lone user's session

_OWN_PAGE = re.compile(r"/(?!/)[^\\]*")  # a browser reads a backslash as a slash, and //name as another site


class SignInNeeded(Exception):
    pass


def derived(secret: str, purpose: str) -> str:
    """A value that only the secret's holder can make, and that does not give the secret away."""
    return hmac.new(secret.encode(errors="replace"), purpose.encode(), "sha256").hexdigest()


def matches(given: object, secret: str, purpose: str) -> bool:
    return isinstance(given, str) and given.isascii() and hmac.compare_digest(given, derived(secret, purpose))


def cookie_name(purpose: str, port: int | None) -> str:
    """Browsers share cookies between a host's ports, so two consoles would otherwise sign each other out."""
    return f"stayhand_{purpose}_{port}" if port else f"stayhand_{purpose}"


def read_cookie(request: Request, purpose: str) -> str:
    return request.cookies.get(cookie_name(purpose, request.url.port), "")


def set_cookie(request: Request, response: Response, purpose: str, value: str, lifetime: int) -> None:
    """A lifetime of 0 deletes it."""
    public_url = request.app.state.settings.public_url or ""
    response.set_cookie(
        cookie_name(purpose, request.url.port),
        value,
        max_age=lifetime // SECOND,
        path=request.scope.get("root_path") or "/",
        secure=request.url.scheme == "https" or public_url.startswith("https://"),
        httponly=True,
        samesite="lax",  # a link in an email must arrive signed in
    )


def go_on(request: Request, page: str) -> Response:
    """To a page of the console. Anything else goes to the front page."""
    own = page.isprintable() and _OWN_PAGE.fullmatch(page)
    return redirect(request, page if own else "/")


def start_session(request: Request, name: str, way: str, next_page: str = "/") -> Response:
    """The caller has made sure who it is."""

    def replace(session: Session) -> str:
        _revoke_session(session, request)
        return tokens.issue(session, SESSION, name.lower(), session.now + SESSION_LENGTH, way)

    response = go_on(request, next_page)
    set_cookie(request, response, SESSION, ledger_of(request).transact(None, replace), SESSION_LENGTH)
    return response


def end_session(request: Request) -> Response:
    ledger_of(request).transact(None, lambda session: _revoke_session(session, request))
    response = redirect(request, "/signin")
    set_cookie(request, response, SESSION, "", 0)
    return response


def ledger_of(request: Request) -> Ledger:
    ledger: Ledger = request.app.state.ledger
    return ledger


def lone_user(request: Request, subject: str) -> Member | None:
    """They started this console, so they hold the ledger already. Another console does not know them."""
    name = request.app.state.lone_user
    return Member(name, "admin") if name and name.lower() == subject else None


def session_member(request: Request) -> Member | None:
    return _holder(request, SESSION, read_cookie(request, SESSION))


async def _signed_in(request: Request, member: Annotated[Member | None, Depends(session_member)]) -> Delegate:
    if member is None:
        raise SignInNeeded
    secret = read_cookie(request, SESSION)
    request.state.csrf = derived(secret, "csrf")
    request.state.person = delegate = Delegate(member, store=ledger_of(request), via="console")
    if request.method not in SAFE_METHODS and not matches((await request.form()).get("csrf"), secret, "csrf"):
        raise NotAllowed("this form is out of date, so nothing was done; reload the page and try again")
    return delegate


_BEARER = HTTPBearer(auto_error=False, description="From `stayhand users token NAME`.")


def _bearer(request: Request, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)]) -> Delegate:
    if not (member := given and _holder(request, API, given.credentials)):
        raise HTTPException(
            401, "send a valid token, as in Authorization: Bearer TOKEN", {"WWW-Authenticate": "Bearer"}
        )
    return Delegate(member, store=ledger_of(request), via="api")


SignedIn = Annotated[Delegate, Depends(_signed_in)]
Bearer = Annotated[Delegate, Depends(_bearer)]


def _holder(request: Request, purpose: str, secret: str) -> Member | None:
    """A token holds only a name, so the role and tenants are today's."""
    ledger = ledger_of(request)
    if not secret or not (token := ledger.read(lambda session: tokens.find(session, purpose, secret))):
        return None
    if token.label == BY_LINK:
        return lone_user(request, token.subject)
    return find_member(ledger, request.app.state.settings, name=token.subject)


def _revoke_session(session: Session, request: Request) -> None:
    if token := tokens.find(session, SESSION, read_cookie(request, SESSION)):
        tokens.revoke(session, token)
