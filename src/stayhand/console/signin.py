"""Signing in with a password or a one-time link, and signing out."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, Form, Query, Request, Response

from stayhand.console import access, passwords
from stayhand.console.access import SignedIn, ledger_of
from stayhand.console.rendering import render
from stayhand.ledger import throttles, tokens, users
from stayhand.ledger.session import Session
from stayhand.model.action import short_hash
from stayhand.model.instants import HOUR, SECOND, format_duration
from stayhand.oversight.delegate import Member
from stayhand.oversight.people import find_member, with_passwords

router = APIRouter()

_LINK, _LINK_LIFETIME = "signin", HOUR
_SPENT = "That link has been used, or has expired."
# A hash takes 64 MiB. A flood of tries must not take the memory, or the threads that a stop needs.
_HASHING = ThreadPoolExecutor(2, "stayhand-signin")


def one_time_link(app: FastAPI) -> str:
    """The path at which the app's lone user signs in, once, within an hour."""
    subject = app.state.lone_user.lower()
    secret = app.state.ledger.transact(None, lambda s: tokens.issue(s, _LINK, subject, s.now + _LINK_LIFETIME))
    return f"/signin/link/{secret}"


def signin_page(
    request: Request, next_page: str = "/", problem: str = "", status: int = 200, name: str = ""
) -> Response:
    return render(
        request,
        "signin.html",
        status=status,
        next_page=next_page,
        problem=problem,
        typed_name=name,
        by_password=bool(with_passwords(ledger_of(request))),
        by_oidc=request.app.state.settings.oidc is not None,
        by_link=request.app.state.lone_user is not None,
    )


@router.get("/signin")
def show_signin(
    request: Request,
    member: Annotated[Member | None, Depends(access.session_member)],
    next_page: Annotated[str, Query(alias="next")] = "/",
) -> Response:
    return access.go_on(request, next_page) if member else signin_page(request, next_page)


@router.post("/signin")
async def sign_in(
    request: Request,
    name: Annotated[str, Form(max_length=500)] = "",
    password: Annotated[str, Form(max_length=passwords.LONGEST)] = "",
    next_page: Annotated[str, Form(alias="next")] = "/",
) -> Response:
    return await asyncio.wrap_future(_HASHING.submit(_try_password, request, name.strip().lower(), password, next_page))


@router.get("/signin/link/{token}")
def show_link(request: Request, token: str) -> Response:
    """Terminals and chat programs fetch links to preview them, so only the button uses it up."""
    if ledger_of(request).read(lambda session: _find_link(session, request, token)):
        return render(request, "signin_link.html", name=request.app.state.lone_user)
    return _spent_link(request)


@router.post("/signin/link/{token}")
def use_link(request: Request, token: str) -> Response:
    def spend(session: Session) -> bool:
        found = _find_link(session, request, token)
        return found is not None and tokens.revoke(session, found)

    if ledger_of(request).transact(None, spend):
        return access.start_session(request, request.app.state.lone_user, access.BY_LINK)
    return _spent_link(request)


@router.post("/signout")
def sign_out(request: Request, person: SignedIn) -> Response:
    return access.end_session(request)


def _find_link(session: Session, request: Request, secret: str) -> tokens.Token | None:
    token = tokens.find(session, _LINK, secret)
    return token if token and access.lone_user(request, token.subject) else None


def _spent_link(request: Request) -> Response:
    if access.session_member(request):
        return access.go_on(request, "/")
    return signin_page(request, problem=_SPENT, status=404)


def _try_password(request: Request, name: str, password: str, next_page: str) -> Response:
    """A name that nobody has is counted, checked and answered like any other."""
    ledger, address = ledger_of(request), request.client.host if request.client else ""
    # The tight allowance is for one name from one address, so that a stranger cannot cheaply lock someone out.
    allowances = {short_hash("both", name, address): 5, short_hash("name", name): 50, short_hash("from", address): 100}
    if wait := ledger.transact(throttles.LOCK, lambda session: throttles.charge(session, allowances)):
        response = signin_page(request, next_page, f"Too many tries. Try again in {format_duration(wait)}.", 429)
        response.headers["Retry-After"] = str(-(-wait // SECOND))
        return response
    user = ledger.read(lambda session: users.get(session, name))
    is_right = passwords.is_right(password, user.password_hash if user else None)
    if is_right and find_member(ledger, request.app.state.settings, name=name):
        ledger.transact(throttles.LOCK, lambda session: throttles.refund(session, allowances))
        response = access.start_session(request, name, "password", next_page)
        # A change of password ends the sessions that exist. This one may have begun just after it.
        if ledger.transact(users.LOCK, lambda session: users.get(session, name)) == user:
            return response
    return signin_page(request, next_page, "The name or the password is wrong.", 403, name)
