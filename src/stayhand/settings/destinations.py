"""The places that `notify` can name. No message here repeats a URL, which is often its own password."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Literal
from urllib.parse import urlsplit

from stayhand.model.action import short_hash
from stayhand.model.addresses import is_loopback, one_address

if TYPE_CHECKING:
    from apprise import Apprise

Kind = Literal["people", "address", "slack", "webhook", "apprise"]

_FORMS = "expected `email`, an email address, slack:CHANNEL, an https:// URL or an Apprise URL"
_in_apprise = ContextVar("stayhand is in Apprise", default=False)


def kind_of(destination: str) -> Kind:
    if re.match(r"[\w+.-]+://", destination):
        return "webhook" if destination.lower().startswith(("https://", "http://")) else "apprise"
    if destination.startswith("slack:"):
        return "slack"
    return "people" if destination == "email" else "address"


def name_of(destination: str) -> str:
    """What the ledger, the log and `doctor` call it."""
    if kind_of(destination) in ("webhook", "apprise"):
        return f"{destination.partition('://')[0].lower()}#{short_hash(destination)[:8]}"
    return destination


def checked_destination(text: str) -> str:
    destination = text.strip()
    kind = kind_of(destination)
    if kind == "address":
        try:
            return one_address("notify", destination).addr_spec
        except ValueError:
            raise ValueError(_FORMS) from None
    if kind == "slack" and not re.fullmatch(r"slack:#?[\w.-]+", destination):
        raise ValueError("expected a channel straight after `slack:`, as in slack:C0123ABCD")
    if kind == "webhook":
        _check_webhook(destination)
    if kind == "apprise":
        with apprise_for(destination) as services:
            if len(services) != 1:
                raise ValueError("Apprise cannot read this as one URL; check its scheme and its parts")
    return destination


def _check_webhook(url: str) -> None:
    try:
        parts = urlsplit(url)
        host, _ = parts.hostname, parts.port
    except ValueError:
        host = None
    if not host or not re.fullmatch("[!-~]+", url):
        raise ValueError("expected one web address, in ASCII with no spaces, as in https://example.com/hooks")
    if parts.username is not None:
        raise ValueError("a webhook's URL takes no user name or password; its receiver checks the signature")
    if parts.scheme == "http" and not is_loopback(host):
        raise ValueError("use https://; plain http:// is only for this machine")


@contextmanager
def apprise_for(url: str) -> Iterator["Apprise"]:
    """Apprise and its HTTP client log URLs and payloads, so whatever they log meanwhile is dropped."""
    try:
        from apprise import Apprise, AppriseAsset
    except ImportError:
        raise ValueError("this destination needs an extra: install stayhand[notify]") from None
    for name in ("apprise", "urllib3.connectionpool", "urllib3.connection", "urllib3.poolmanager"):
        logging.getLogger(name).addFilter(_not_ours)
    token = _in_apprise.set(True)
    try:
        # On this thread: Apprise's own pool takes no work once Python is exiting. Its sockets still time out.
        yield Apprise(url, asset=AppriseAsset(async_mode=False, service_timeout=0))
    finally:
        _in_apprise.reset(token)


def _not_ours(record: logging.LogRecord) -> bool:
    return not _in_apprise.get()
