"""Sending mail by SMTP, after a hold in which it can still be cancelled."""

import ssl
from datetime import timedelta

from stayhand.gate.context import current
from stayhand.gate.gate import Gate
from stayhand.kits.registering import register
from stayhand.model.addresses import Security, check_header, parse_addresses
from stayhand.model.effect import Effect
from stayhand.model.errors import BadInput
from stayhand.model.text import shorten
from stayhand.notify.smtp import MailServer
from stayhand.policy.hosts import hosts

Addresses = str | list[str] | None


class Email:
    """Registers `send_email`. Off loopback, the connection is encrypted and the server's certificate verified."""

    def __init__(
        self,
        gate: Gate,
        *,
        sender: str,
        host: str,
        port: int | None = None,
        username: str | None = None,
        password: str | None = None,
        security: Security | None = None,
        ssl_context: ssl.SSLContext | None = None,
        hold: float | timedelta = 90,
        timeout: float = 60,
        name: str = "send_email",
    ) -> None:
        self._server = server = MailServer(
            sender=sender,
            host=host,
            port=port,
            username=username,
            password=password,
            security=security,
            ssl_context=ssl_context,
            timeout=timeout,
            last_timeout=10 * timeout,  # by default the ten minutes that RFC 5321 asks for
        )
        self.security = server.security

        def send_email(
            to: str | list[str], subject: str, body: str, cc: Addresses = None, bcc: Addresses = None
        ) -> dict[str, str]:
            """Send a plain-text email. It may wait a while first, and can be cancelled until it goes."""
            action = current()
            message_id = server.message_id(action.key)
            action.note(request_id=message_id)  # what to look for in the server's log if the outcome is unknown
            named = _named(to=to, cc=cc, bcc=bcc)
            shown = {field.title(): ", ".join(found) for field, found in named.items() if field != "bcc"}
            headers = {"To": "undisclosed-recipients:;", **shown, "Subject": subject}
            server.send(action.key, _envelope(named), headers, body)
            return {"message_id": message_id}

        self.send_email = register(gate, "final", name, send_email, preview=self._preview, hold=hold)

    def _preview(self, to: Addresses, subject: str, body: str, cc: Addresses = None, bcc: Addresses = None) -> Effect:
        check_header("subject", subject)
        if not (named := _named(to=to, cc=cc, bcc=bcc)):
            raise BadInput("it has no recipient")
        return Effect(
            summary=f'Email "{shorten(subject, 200)}"',
            recipients=_envelope(named),
            links=hosts([subject, body]),
            details={"from": self._server.sender.addr_spec} | named,
        )


def _named(**fields: Addresses) -> dict[str, list[str]]:
    return {field: found for field, given in fields.items() if (found := _addresses(field, given))}


def _envelope(named: dict[str, list[str]]) -> list[str]:
    """Through `Effect`, so that the envelope drops just the duplicates that the effect does."""
    return list(Effect(recipients=[address for found in named.values() for address in found]).recipients)


def _addresses(field: str, given: Addresses) -> list[str]:
    """Without display names, which could pass one person off as another."""
    entries = [given] if isinstance(given, str) else given or []
    return [address.addr_spec for entry in entries for address in parse_addresses(field, entry)]
