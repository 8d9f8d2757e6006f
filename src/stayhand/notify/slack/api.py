"""The calls into slack-sdk, which is imported only when Slack is used."""

from __future__ import annotations

from collections.abc import Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from pydantic import SecretStr

from stayhand.model.errors import BadInput
from stayhand.settings import Slack

if TYPE_CHECKING:
    from slack_sdk import WebClient

_TIMEOUT = 10


def web_client(slack: Slack) -> WebClient:
    _require_sdk()
    from slack_sdk import WebClient

    # Retries belong to the outbox, which does not wait on a thread.
    return WebClient(slack.bot_token.get_secret_value(), slack.api_url, timeout=_TIMEOUT, retry_handlers=[])


def is_signed(secret: SecretStr, body: bytes, headers: Mapping[str, str]) -> bool:
    """By Slack, within five minutes of now."""
    _require_sdk()
    from slack_sdk.signature import SignatureVerifier

    return SignatureVerifier(secret.get_secret_value()).is_valid_request(body, headers)


def respond(response_url: str, message: dict[str, Any]) -> None:
    from slack_sdk import WebhookClient

    answer = WebhookClient(response_url, timeout=_TIMEOUT).send_dict(message)
    if answer.status_code != 200:
        raise OSError(f"Slack answered {answer.status_code} to a private reply")


def _require_sdk() -> None:
    if find_spec("slack_sdk") is None:
        raise BadInput("Slack needs an extra: install stayhand[slack]")
