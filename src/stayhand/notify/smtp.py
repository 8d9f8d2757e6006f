"""Sending one plain-text message by SMTP. `NotDone` means that it surely went to nobody."""

import smtplib
import ssl
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from email import errors, policy
from email.message import EmailMessage
from email.utils import formatdate

from stayhand.model.addresses import SMTP_PORTS, Security, one_address, smtp_security
from stayhand.model.errors import NotDone
from stayhand.model.text import shorten

_SEVEN_BIT = policy.SMTP.clone(cte_type="7bit")


class Refused(NotDone):
    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = code


class MailServer:
    """Off loopback, the connection is encrypted and the server's certificate verified."""

    def __init__(
        self,
        *,
        sender: str,
        host: str,
        port: int | None,
        username: str | None,
        password: str | None,
        security: Security | None,
        timeout: float,
        ssl_context: ssl.SSLContext | None = None,
    ) -> None:
        self.security = smtp_security(host, port, security, username is not None, password is not None)
        self.sender, self._host, self._port = one_address("sender", sender), host, port or SMTP_PORTS[self.security]
        self._login = (username, password or "") if username is not None else None
        self._ssl_context, self._timeout = ssl_context, timeout

    def message_id(self, key: str) -> str:
        return f"<{key}@{self.sender.domain}>"

    def send(
        self, key: str, recipients: list[str], subject: str, body: str, *, to: Sequence[str], cc: Sequence[str] = ()
    ) -> None:
        """`recipients` get it. `to` and `cc` are only what its headers say."""
        with _nothing_sent():
            message = self._compose(self.message_id(key), to, cc, subject, body)
        self._deliver(message, recipients)

    def _compose(self, message_id: str, to: Sequence[str], cc: Sequence[str], subject: str, body: str) -> bytes:
        message = EmailMessage(_SEVEN_BIT)
        message["From"] = self.sender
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
                raise Refused(f"the mail server refused the message: {_said(*error.args)}", error.smtp_code) from error
            if 400 <= code < 600:
                raise Refused(f"the mail server refused the message: {_said(code, reply)}", code)
            if code != 250:
                raise smtplib.SMTPResponseException(code, reply)
            with suppress(OSError):
                server.quit()

    def _connect(self) -> smtplib.SMTP:
        where = (self._host, self._port, self.sender.domain)
        if self.security == "tls":
            return smtplib.SMTP_SSL(*where, timeout=self._timeout, context=self._verifying())
        return smtplib.SMTP(*where, timeout=self._timeout)

    def _address(self, server: smtplib.SMTP, recipients: list[str]) -> None:
        if self.security == "starttls":
            server.starttls(context=self._verifying())
        server.ehlo_or_helo_if_needed()
        if self._login:
            server.login(*self._login)
        code, reply = server.mail(self.sender.addr_spec)
        if code != 250:
            raise Refused(f"the mail server refused the sender: {_said(code, reply)}", code)
        replies = {recipient: server.rcpt(recipient) for recipient in recipients}
        # All or none, so that `done` is true of every recipient and a second try reaches nobody twice.
        if refused := [f"{who} ({_said(*reply)})" for who, reply in replies.items() if reply[0] not in (250, 251)]:
            worst = max(code for code, _ in replies.values())
            raise Refused(f"it was sent to nobody, because the mail server refused {', '.join(refused)}", worst)

    def _verifying(self) -> ssl.SSLContext:
        return self._ssl_context or ssl.create_default_context()  # smtplib's own default verifies nothing


@contextmanager
def _nothing_sent() -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, errors.MessageError) as error:  # smtplib's and ssl's errors are OSErrors
        raise NotDone(f"nothing was sent: {type(error).__name__}: {error}") from error


def _said(code: int, reply: bytes) -> str:
    return f"{code} {shorten(reply.decode(errors='replace'), 200)}"
