"""The two ways in from Slack: signed HTTP requests, and Socket Mode."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse

from stayhand.ledger.store import Ledger
from stayhand.model.errors import BadInput
from stayhand.notify.slack.api import is_signed
from stayhand.notify.slack.interactions import Interactions
from stayhand.notify.slack.payloads import parse
from stayhand.notify.slack.sockets import listening
from stayhand.settings import Settings

_MOST_BYTES = 2**20  # a click carries its whole modal, form-encoded

router = APIRouter()


@router.post("/slack/events", include_in_schema=False)
async def slack_events(request: Request) -> Response:
    """Clicks, modal submissions and the slash command. The signature takes the place of a sign-in."""
    settings: Settings = request.app.state.settings
    if settings.slack is None or not settings.slack.signing_secret:
        return PlainTextResponse("Slack over HTTP is not set up", 404)
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MOST_BYTES:
            return PlainTextResponse("the request is over 1 MiB", 413)
    if not is_signed(settings.slack.signing_secret, body, request.headers):
        return PlainTextResponse("the signature is wrong, or over 5 minutes old", 401)
    form = dict(parse_qsl(body.decode()))
    if "ssl_check" in form:  # Slack's probe of a command's certificate
        return Response()
    try:
        interaction = parse(form.get("payload", form))
    except BadInput as error:
        return PlainTextResponse(str(error), 400)
    interactions = Interactions(request.app.state.ledger, settings, settings.slack)
    reply = await asyncio.wrap_future(interactions.receive(interaction))
    return JSONResponse(reply) if reply else Response()


@contextmanager
def socket_mode(ledger: Ledger, settings: Settings) -> Iterator[None]:
    """Answers Slack in the background, if the settings have an app token."""
    if settings.slack is None or not settings.slack.app_token:
        yield
        return
    with listening(Interactions(ledger, settings, settings.slack), settings.slack.app_token):
        yield
