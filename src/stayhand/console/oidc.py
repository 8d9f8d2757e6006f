"""Signing in through an OpenID Connect provider. It says who someone is; the settings say whether they get in."""

import logging
import secrets
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote, unquote

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from stayhand.console import access
from stayhand.console.signin import signin_page
from stayhand.model.instants import MINUTE
from stayhand.model.text import visible
from stayhand.oversight.people import find_member
from stayhand.settings import Oidc

if TYPE_CHECKING:
    from authlib.integrations.starlette_client import StarletteOAuth2App

router = APIRouter()

_log = logging.getLogger("stayhand")
_CALLBACK = "/signin/oidc/callback"
# State, nonce and PKCE verifier all derive from one secret in this cookie. So a try belongs to the browser that
# began it, any host can finish it, and a stranger's visit stores nothing.
_COOKIE = "oidc"


def provider(settings: Oidc) -> Any:
    from authlib.integrations.starlette_client import OAuth

    return OAuth().register(
        "provider",
        client_id=settings.client_id,
        client_secret=settings.client_secret.get_secret_value(),
        server_metadata_url=f"{settings.issuer}/.well-known/openid-configuration",
        client_kwargs={"scope": "openid email", "code_challenge_method": "S256", "timeout": 10},
    )


@router.get("/signin/oidc")
async def begin_oidc(request: Request, next_page: Annotated[str, Query(alias="next")] = "/") -> Response:
    secret = secrets.token_urlsafe(32)
    proofs = {name: access.derived(secret, name) for name in ("state", "nonce", "code_verifier")}
    try:
        authorization = await request.app.state.provider.create_authorization_url(_callback_url(request), **proofs)
    except Exception as error:
        return await _failed(request, error)
    response = RedirectResponse(authorization["url"], 303)
    access.set_cookie(request, response, _COOKIE, f"{secret}.{quote(next_page[:500], safe='')}", 10 * MINUTE)
    return response


@router.get(_CALLBACK)
async def finish_oidc(request: Request, state: str = "", code: str = "") -> Response:
    secret, _, next_page = access.read_cookie(request, _COOKIE).partition(".")
    if not (secret and access.matches(state, secret, "state")):
        return await _refuse(request, "That sign-in took too long, or began in another browser. Try again.", 400)
    if not code:
        response = await _refuse(request, "The provider did not sign you in.", 403)
    else:
        try:
            claims = await _claims(request, secret, code)
        except Exception as error:
            response = await _failed(request, error)
        else:
            response = await run_in_threadpool(_admit, request, claims, unquote(next_page))
    access.set_cookie(request, response, _COOKIE, "", 0)
    return response


async def _claims(request: Request, secret: str, code: str) -> dict[str, Any]:
    """Authlib checks the ID token's signature, issuer, audience, expiry and nonce."""
    client: StarletteOAuth2App = request.app.state.provider
    verifier = access.derived(secret, "code_verifier")
    token = await client.fetch_access_token(_callback_url(request), code=code, code_verifier=verifier)
    if not (claims := await client.parse_id_token(token, nonce=access.derived(secret, "nonce"))):
        raise ValueError("it sent no ID token")
    if "email" in claims and _verified(claims) is not None:
        return dict(claims)
    # A provider may give these only when asked. Authlib checks that the answer is about the same subject.
    return dict(await client.userinfo(token={**token, "userinfo": claims}))


def _verified(claims: dict[str, Any]) -> Any:
    """Microsoft Entra ID never sends the standard claim. Its own says that the tenant owns the address's domain."""
    return claims.get("email_verified", claims.get("xms_edov"))


def _admit(request: Request, claims: dict[str, Any], next_page: str) -> Response:
    email = claims.get("email")
    if not isinstance(email, str) or _verified(claims) not in (True, "true"):
        return signin_page(request, problem="The provider has not verified your email address.", status=403)
    if not (member := find_member(access.ledger_of(request), request.app.state.settings, email=email)):
        return signin_page(request, problem=f"{visible(email)} has no access to this console.", status=403)
    return access.start_session(request, member.name, "oidc", next_page)


def _callback_url(request: Request) -> str:
    here = f"{request.url.scheme}://{request.url.netloc}{request.scope.get('root_path', '')}"
    return f"{request.app.state.settings.public_url or here}{_CALLBACK}"


async def _failed(request: Request, error: Exception) -> Response:
    """Whatever went wrong between here and the provider, nobody gets in, and the log says why."""
    _log.error("sign-in through the OIDC provider failed: %s", visible(f"{type(error).__name__}: {error}"))
    return await _refuse(request, "Signing in through the provider failed. The console's log says why.", 502)


async def _refuse(request: Request, problem: str, status: int) -> Response:
    return await run_in_threadpool(signin_page, request, problem=problem, status=status)
