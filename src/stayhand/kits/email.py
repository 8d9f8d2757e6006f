"""Sending mail by SMTP, after a hold in which it can still be cancelled."""

import ipaddress
import re
import smtplib
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import timedelta
from email import errors, policy
from email.headerregistry import Address
from email.message import EmailMessage
from email.utils import formatdate
from typing import Literal

from stayhand.gate.context import current
from stayhand.gate.gate import Gate
from stayhand.kits.registering import register
from stayhand.model.effect import Effect
from stayhand.model.errors import BadInput, NotDone
from stayhand.model.text import shorten
from stayhand.policy.hosts import hosts

Addresses = str | list[str] | None
Security = Literal["starttls", "tls", "none"]

_PORTS = {"starttls": 587, "tls": 465, "none": 25}
# No quotes, `%` or `!`: with those a relay may deliver to another host than the one that the address ends in.
_PLAIN_ADDRESS = re.compile(r"[\w#$&'*+/=?^`{|}~.-]{1,64}@[a-z0-9-]+(\.[a-z0-9-]+)*", re.ASCII | re.IGNORECASE)
# Control characters, and encoded words, which a mail reader would turn into text that no preview showed.
_NOT_FOR_A_HEADER = re.compile("[\0-\x08\n-\x1f\x7f\x85\u2028\u2029]|=\\?[^?]*\\?[bq]\\?", re.IGNORECASE)
_LONGEST_HEADER = 20_000
_SEVEN_BIT = policy.SMTP.clone(cte_type="7bit")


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
        self.security = security or ("tls" if port == _PORTS["tls"] else "none" if _is_loopback(host) else "starttls")
        if self.security not in _PORTS:
            raise BadInput(f'security must be "starttls", "tls" or "none", not {security!r}')
        if (username is None) != (password is None):
            raise BadInput("give both a username and a password, or neither")
        if password is not None and self.security == "none" and not _is_loopback(host):
            raise BadInput('with security="none", the password would cross the network unencrypted')
        if len(senders := _parse("sender", sender)) != 1:
            raise BadInput("`sender` must be one address")
        self._sender, self._host, self._port = senders[0], host, port or _PORTS[self.security]
        self._login = (username, password or "") if username is not None else None
        self._ssl_context, self._timeout = ssl_context, timeout

        def send_email(
            to: str | list[str], subject: str, body: str, cc: Addresses = None, bcc: Addresses = None
        ) -> dict[str, str]:
            """Send a plain-text email. It may wait a while first, and can be cancelled until it goes."""
            action = current()
            message_id = f"<{action.key}@{self._sender.domain}>"
            action.note(request_id=message_id)  # what to look for in the server's log if the outcome is unknown
            with _nothing_sent():
                message = self._compose(message_id, _addresses("to", to), _addresses("cc", cc), subject, body)
            self._deliver(message, _envelope(to, cc, bcc))
            return {"message_id": message_id}

        self.send_email = register(gate, "final", name, send_email, preview=self._preview, hold=hold)

    def _preview(self, to: Addresses, subject: str, body: str, cc: Addresses = None, bcc: Addresses = None) -> Effect:
        _check_header("subject", subject)
        if not (recipients := _envelope(to, cc, bcc)):
            raise BadInput("it has no recipient")
        named = {"to": _addresses("to", to), "cc": _addresses("cc", cc), "bcc": _addresses("bcc", bcc)}
        return Effect(
            summary=f'Email "{shorten(subject, 200)}"',
            recipients=recipients,
            links=hosts([subject, body]),
            details={"from": self._sender.addr_spec} | {field: found for field, found in named.items() if found},
        )

    def _compose(self, message_id: str, to: list[str], cc: list[str], subject: str, body: str) -> bytes:
        message = EmailMessage(_SEVEN_BIT)
        message["From"] = self._sender
        message["To"] = ", ".join(to) or "undisclosed-recipients:;"
        if cc:
            message["Cc"] = ", ".join(cc)
        message["Subject"] = subject
        message["Date"] = formatdate(usegmt=True)
        message["Message-ID"] = message_id
        message.set_content(body, cte="quoted-printable")
        return message.as_bytes()

    def _deliver(self, message: bytes, recipients: list[str]) -> None:
        with _nothing_sent():
            server = self._connect()
        with closing(server):
            with _nothing_sent():
                self._address(server, recipients)
            # From here, a lost connection leaves it unknown whether the server took the message.
            try:
                code, reply = server.data(message)
            except smtplib.SMTPDataError as error:  # it refused before any of the message was sent
                raise NotDone(f"the mail server refused the message: {_said(*error.args)}") from error
            if 400 <= code < 600:
                raise NotDone(f"the mail server refused the message: {_said(code, reply)}")
            if code != 250:
                raise smtplib.SMTPResponseException(code, reply)
            with suppress(OSError):
                server.quit()

    def _connect(self) -> smtplib.SMTP:
        where = (self._host, self._port, self._sender.domain)
        if self.security == "tls":
            return smtplib.SMTP_SSL(*where, timeout=self._timeout, context=self._verifying())
        return smtplib.SMTP(*where, timeout=self._timeout)

    def _address(self, server: smtplib.SMTP, recipients: list[str]) -> None:
        if self.security == "starttls":
            server.starttls(context=self._verifying())
        server.ehlo_or_helo_if_needed()
        if self._login:
            server.login(*self._login)
        code, reply = server.mail(self._sender.addr_spec)
        if code != 250:
            raise NotDone(f"the mail server refused the sender: {_said(code, reply)}")
        replies = {recipient: server.rcpt(recipient) for recipient in recipients}
        # All or none, so that `done` is true of every recipient and a second try reaches nobody twice.
        if refused := [f"{who} ({_said(*reply)})" for who, reply in replies.items() if reply[0] not in (250, 251)]:
            raise NotDone(f"it was sent to nobody, because the mail server refused {', '.join(refused)}")

    def _verifying(self) -> ssl.SSLContext:
        return self._ssl_context or ssl.create_default_context()  # smtplib's own default verifies nothing


@contextmanager
def _nothing_sent() -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, errors.MessageError) as error:  # smtplib's and ssl's errors are OSErrors
        raise NotDone(f"nothing was sent: {type(error).__name__}: {error}") from error


def _envelope(to: Addresses, cc: Addresses, bcc: Addresses) -> list[str]:
    """Through `Effect`, so that the envelope drops just the duplicates that the effect does."""
    return list(Effect(recipients=[*_addresses("to", to), *_addresses("cc", cc), *_addresses("bcc", bcc)]).recipients)


def _addresses(field: str, given: Addresses) -> list[str]:
    """Without display names, which could pass one person off as another."""
    entries = [given] if isinstance(given, str) else given or []
    return [address.addr_spec for entry in entries for address in _parse(field, entry)]


def _parse(field: str, text: str) -> tuple[Address, ...]:
    _check_header(field, text)
    problem = BadInput(f"`{field}` takes ASCII addresses like name@example.com, split by commas, not {text!r:.100}")
    try:
        header = policy.SMTP.header_factory("To", text.strip().strip(","))
    except Exception:  # the parser raises all sorts on malformed input
        raise problem from None
    found: tuple[Address, ...] = header.addresses
    malformed = any(not isinstance(defect, errors.ObsoleteHeaderDefect) for defect in header.defects)
    if malformed or not all(_PLAIN_ADDRESS.fullmatch(address.addr_spec) for address in found):
        raise problem
    return found


def _check_header(field: str, text: str) -> None:
    if len(text) > _LONGEST_HEADER:
        raise BadInput(f"`{field}` is longer than {_LONGEST_HEADER:,} characters")
    if _NOT_FOR_A_HEADER.search(text):
        raise BadInput(f"`{field}` must be one line of plain text, with no control characters or encoded words")


def _said(code: int, reply: bytes) -> str:
    return f"{code} {shorten(reply.decode(errors='replace'), 200)}"


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
