"""Putting the console together, and turning errors into answers."""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from urllib.parse import urlencode

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from stayhand.console import api, links, oidc, pages, report, signin
from stayhand.console.access import SignInNeeded
from stayhand.console.guards import MOST_BODY_BYTES, Guards, hide_tokens_from_access_log, route_path
from stayhand.console.rendering import redirect, render
from stayhand.documents.source import Given
from stayhand.ledger.store import Ledger, Store
from stayhand.model.errors import BadInput, Error, LedgerUnavailable, NotFound
from stayhand.model.text import storable
from stayhand.oversight.delegate import NotAllowed
from stayhand.settings import Settings, load_settings

_log = logging.getLogger("stayhand")
_STATUSES = {NotFound: 404, NotAllowed: 403, BadInput: 400}


def create_app(
    store: Store | Ledger | None = None,
    settings: Given | Settings | None = None,
    *,
    hosts: Iterable[str] = (),
    lone_user: str | None = None,
) -> FastAPI:
    """The console, to serve or to mount under a prefix.

    It answers to `localhost`, an IP address, the host of `public_url`, and any of `hosts`.
    `lone_user` names the admin whom a link from `signin.one_time_link` signs in.
    """
    app = FastAPI(
        title="stayhand",
        version="1",
        description=api.DESCRIPTION,
        openapi_url="/api/openapi.json",
        docs_url=None,  # both viewers load their scripts from other sites
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "logs": False},  # they would carry the tokens in links
    )
    app.state.ledger = store if isinstance(store, Ledger) else Ledger(store)
    app.state.settings = settings = load_settings(settings)
    app.state.lone_user = lone_user

    app.include_router(api.router)
    for router in (signin.router, pages.router, report.router, links.router):
        app.include_router(router, include_in_schema=False)
    if settings.oidc:
        app.state.provider = oidc.provider(settings.oidc)
        app.include_router(oidc.router, include_in_schema=False)
    if settings.slack and settings.slack.signing_secret:
        from stayhand.console import slack

        app.include_router(slack.router, include_in_schema=False)
    static = StaticFiles(
        directory=Path(__file__).with_name("static"), packages=[("stayhand.evidence.report", "static")]
    )
    app.mount("/static", static, name="static")

    app.exception_handler(SignInNeeded)(_to_sign_in)
    app.exception_handler(Error)(_refused)
    app.exception_handler(LedgerUnavailable)(_unavailable)
    app.exception_handler(HTTPException)(_http_error)
    app.exception_handler(RequestValidationError)(_invalid)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MOST_BODY_BYTES)
    app.add_middleware(Guards, public_url=settings.public_url, hosts=hosts)
    hide_tokens_from_access_log()
    return app


def _to_sign_in(request: Request, error: SignInNeeded) -> Response:
    page = route_path(request.scope) + (f"?{request.url.query}" if request.url.query else "")
    come_back = request.method == "GET" and page != "/"
    return redirect(request, f"/signin?{urlencode({'next': page})}" if come_back else "/signin")


def _refused(request: Request, error: Error) -> Response:
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 409)
    return _problem(request, status, str(error))


def _unavailable(request: Request, error: LedgerUnavailable) -> Response:
    _log.error("%s", error)  # it says where the ledger is, which is not for whoever is asking
    doubt = ", and this may or may not have been recorded" if error.in_doubt else ""
    return _problem(request, 503, f"the ledger cannot be reached{doubt}; try again")


def _http_error(request: Request, error: HTTPException) -> Response:
    return _problem(request, error.status_code, error.detail, error.headers)


def _invalid(request: Request, error: RequestValidationError) -> Response:
    problem = error.errors()[0]
    return _problem(request, 400, f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}")


def _problem(request: Request, status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    message = storable(message)
    if route_path(request.scope).startswith("/api/"):
        return JSONResponse({"error": message}, status, headers)
    response = render(request, "error.html", status=status, message=message)
    response.headers.update(headers or {})
    return response
