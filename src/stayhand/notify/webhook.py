"""Notices as Standard Webhooks."""

import base64
import hmac
import time
import urllib.request
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from http.client import HTTPException
from typing import Any
from urllib.parse import urlsplit

from stayhand.model.addresses import is_loopback
from stayhand.model.instants import to_datetime
from stayhand.model.values import encode
from stayhand.notify.channel import TIMEOUT, Notice, Undelivered, unreachable


class WebhookChannel:
    def __init__(self, url: str, key: bytes) -> None:
        self._url, self._key = url, key
        # Only these handlers, so that no redirect is followed and every status is an answer.
        self._opener = urllib.request.OpenerDirector()
        self._opener.add_handler(urllib.request.HTTPHandler())
        self._opener.add_handler(urllib.request.HTTPSHandler())
        if not is_loopback(urlsplit(url).hostname or ""):
            self._opener.add_handler(urllib.request.ProxyHandler())

    def send(self, notice: Notice) -> None:
        body, sent_at = encode(_payload(notice)), str(int(time.time()))
        signature = hmac.digest(self._key, f"{notice.id}.{sent_at}.".encode() + body, "sha256")
        headers = {
            "content-type": "application/json",
            "user-agent": "stayhand",
            "webhook-id": notice.id,
            "webhook-timestamp": sent_at,
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }
        try:
            with self._opener.open(urllib.request.Request(self._url, body, headers), timeout=TIMEOUT) as answer:
                status, retry_after = answer.status, answer.headers.get("retry-after", "")
        except (OSError, HTTPException) as error:
            raise unreachable(error.__context__ or error) from None
        if not 200 <= status < 300:
            raise Undelivered(
                f"it answered {status}", retry_after=_seconds(retry_after), final=status == HTTPStatus.GONE
            )


def _payload(notice: Notice) -> dict[str, Any]:
    data: dict[str, Any] = {
        "gate": notice.gate,
        "text" if notice.event in ("page", "refusals") else "status": notice.text,
    }
    if card := notice.card:
        data |= {"id": card.id, "tool": card.tool, "code": card.code, "headline": card.headline, "url": notice.link}
        data |= {"tenant": card.run.tenant, "run": card.run.id}
    return {"type": f"stayhand.{notice.event}", "timestamp": to_datetime(notice.at), "data": data}


def _seconds(retry_after: str) -> float | None:
    """The header is a number of seconds, or a date."""
    with suppress(ValueError, OverflowError):
        if retry_after.strip().isdigit():
            return float(retry_after)
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return None
