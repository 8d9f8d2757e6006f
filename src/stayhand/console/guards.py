"""What every request passes, whoever sent it, and the headers on every answer."""

import ipaddress
import logging
import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MOST_BODY_BYTES = 1024 * 1024
SAFE_METHODS = ("GET", "HEAD")

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    # No path, since it may hold a token. With no-referrer, browsers would also send our own forms as Origin: null.
    "Referrer-Policy": "strict-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
    "X-Robots-Tag": "noindex",
}
_HOST = re.compile(r"(?:\[([0-9a-f]*:[0-9a-f:.]+)\]|([a-z0-9._-]+))(?::(\d{1,5}))?", re.ASCII)
_TOKEN = re.compile(r"(/(?:confirm|undo|signin/link)/|/signin/oidc/callback\?)\S+")
_SIGNED_BY_SLACK = "/slack/events"


class Guards:
    def __init__(self, app: ASGIApp, public_url: str | None, hosts: Iterable[str]) -> None:
        public = urlsplit((public_url or "").lower())
        self._app = app
        self._hosts = {"localhost", public.hostname, *map(str.lower, hosts)}
        self._public_origin = public_url and f"{public.scheme}://{public.netloc}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        headers, answer = Headers(scope=scope), self._app
        if not self._is_our_host(headers.get("host", "")):
            answer = PlainTextResponse("The console does not answer to this name. Set public_url to its address.", 400)
        elif (
            scope["method"] not in SAFE_METHODS and route_path(scope) != _SIGNED_BY_SLACK and self._is_foreign(headers)
        ):
            answer = PlainTextResponse("This request came from another site, so nothing was done.", 403)
        return await answer(scope, receive, send_guarded)

    def _is_our_host(self, host: str) -> bool:
        """Another site can point its own name at us, and so pass for our origin. It cannot do that with an address."""
        if not (match := _HOST.fullmatch(host.lower())) or int(match[3] or 0) > 65535:
            return False
        name = match[1] or match[2]
        return name in self._hosts or _address(name) is not None

    def _is_foreign(self, headers: Headers) -> bool:
        """Browsers say where a request came from. Other clients send neither header, and carry nobody's cookies."""
        if headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
            return True
        host = headers["host"].lower()
        ours = (f"http://{host}", f"https://{host}", self._public_origin)
        return "origin" in headers and headers["origin"].lower() not in ours


def route_path(scope: Scope) -> str:
    """The path within the console, wherever that is mounted."""
    return str(scope["path"]).removeprefix(scope.get("root_path", ""))


def hide_tokens_from_access_log() -> None:
    logging.getLogger("uvicorn.access").addFilter(_without_tokens)


def _without_tokens(record: logging.LogRecord) -> bool:
    if isinstance(record.args, tuple):
        record.args = tuple(_TOKEN.sub(r"\1***", part) if isinstance(part, str) else part for part in record.args)
    return True


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
