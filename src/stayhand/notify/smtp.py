"""Sending one plain-text message by SMTP. `NotDone` means that it surely went to nobody."""

import re
import smtplib
import socket
import ssl
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from email import errors, policy
from email.header import Header
from email.message import EmailMessage
from email.utils import formatdate

from stayhand.model.addresses import SMTP_PORTS, Security, one_address, smtp_security
from stayhand.model.errors import BadInput, NotDone
from stayhand.model.text import listed, shorten

_SEVEN_BIT = policy.SMTP.clone(cte_type="7bit")
_BLOCK = 64 * 1024
_CLOSING = 421
_WIDTH = 76  # the most for a line with an encoded word
_FOLDABLE = re.compile("[!-~]{1,900}( [!-~]{1,900})*")  # so that no line is blank, or longer than 998


class Refused(NotDone):
    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = code


class MailServer:
    """Off loopback, the connection is encrypted and the server's certificate verified.

    `last_timeout` is for the answer to the whole message, which a server may give only once it has delivered it.
    """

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
        last_timeout: float,
        ssl_context: ssl.SSLContext | None = None,
    ) -> None:
        self.security = smtp_security(host, port, security, username is not None, password is not None)
        self.sender, self._host, self._port = one_address("sender", sender), host, port or SMTP_PORTS[self.security]
        self._login = (username, password or "") if username is not None else None
        if not "".join(self._login or ()).isascii():  # smtplib would fail on it, and quote a part of it
            raise BadInput("the mail server's username and password must be ASCII")
        self._ssl_context, self._timeout, self._last_timeout = ssl_context, timeout, last_timeout

    def message_id(self, key: str) -> str:
        return f"<{key}@{self.sender.domain}>"

    def send(self, key: str, recipients: list[str], headers: Mapping[str, str], body: str) -> None:
        """`recipients` get it, whatever its `To` and `Cc` say."""
        with _nothing_sent():
            message, server = self._compose(key, headers, body), self._connect()
        with closing(server):
            try:
                with _nothing_sent():
                    self._greet(server)
                    _address(server, self.sender.addr_spec, recipients, len(message))
                    _transfer(server, message)
                _commit(server, self._last_timeout)
            except NotDone:
                _quit(server)
                raise
            _quit(server)

    def _compose(self, key: str, headers: Mapping[str, str], body: str) -> bytes:
        # `EmailMessage` would fold these wrongly: it drops a long name's quotes, and makes encoded words too long.
        given = [self._from(), *(_header(name, value) for name, value in headers.items())]
        message = EmailMessage(_SEVEN_BIT)
        message["Date"] = formatdate(usegmt=True)
        message["Message-ID"] = self.message_id(key)
        message.set_content(body, cte="quoted-printable")
        return "".join(given).encode("ascii") + message.as_bytes()

    def _from(self) -> str:
        if _FOLDABLE.fullmatch(str(self.sender)):
            return _header("From", str(self.sender))
        # Only the name may be encoded, and it then needs no quotes.
        return _header("From", self.sender.display_name) + f" <{self.sender.addr_spec}>\r\n"

    def _connect(self) -> smtplib.SMTP:
        where = (self._host, self._port, self.sender.domain)
        if self.security == "tls":
            return smtplib.SMTP_SSL(*where, timeout=self._timeout, context=self._verifying())
        return smtplib.SMTP(*where, timeout=self._timeout)

    def _greet(self, server: smtplib.SMTP) -> None:
        if self.security == "starttls":
            server.starttls(context=self._verifying())
        server.ehlo_or_helo_if_needed()
        if self._login:
            server.login(*self._login, initial_response_ok=False)  # a long password would not fit in the command

    def _verifying(self) -> ssl.SSLContext:
        return self._ssl_context or ssl.create_default_context()  # smtplib's own default verifies nothing


def _header(name: str, text: str) -> str:
    """Encoded only if it cannot be folded as it is, which a list of addresses always can."""
    charset = "us-ascii" if _FOLDABLE.fullmatch(text) else "utf-8"
    folded = Header(text, charset, _WIDTH, name).encode(linesep="\r\n")
    return f"{name}: {folded}\r\n"


def _address(server: smtplib.SMTP, sender: str, recipients: list[str], size: int) -> None:
    # Told the size, a server refuses a message that is too large now, and need not hang up in the middle of it.
    code, reply = server.mail(sender, [f"SIZE={size}"] if server.has_extn("size") else [])
    if code // 100 != 2:
        raise Refused(f"the mail server refused the sender or the size: {_said(code, reply)}", code)
    replies = {}
    for recipient in recipients:
        replies[recipient] = server.rcpt(recipient)
        if replies[recipient][0] == _CLOSING:  # to go on would hide its reasons behind a lost connection
            break
    # All or none, so that `done` is true of every recipient and a second try reaches nobody twice.
    if refused := [f"{who} ({_said(*reply)})" for who, reply in replies.items() if reply[0] // 100 != 2]:
        worst = max(code for code, _ in replies.values())
        raise Refused(f"it was sent to nobody, because the mail server refused {listed(refused, 20)}", worst)


def _transfer(server: smtplib.SMTP, message: bytes) -> None:
    """All but the closing dot, without which a server delivers nothing. `SMTP.data` hides how far it got."""
    code, reply = server.docmd("DATA")
    if code // 100 != 3:
        raise Refused(f"the mail server refused the message: {_said(code, reply)}", code)
    stuffed = message.replace(b"\n.", b"\n..")
    for start in range(0, len(stuffed), _BLOCK):  # the timeout is for the whole of one `send`
        server.send(stuffed[start : start + _BLOCK])


def _commit(server: smtplib.SMTP, timeout: float) -> None:
    """Only here does a lost connection leave it unknown whether the server took the message."""
    assert server.sock is not None
    usual = server.sock.gettimeout()
    server.sock.settimeout(timeout)
    server.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # or the dot waits for an acknowledgement
    code, reply = server.docmd(".")
    server.sock.settimeout(usual)
    if 400 <= code < 600:
        raise Refused(f"the mail server refused the message: {_said(code, reply)}", code)
    if not 200 <= code < 300:
        raise smtplib.SMTPResponseException(code, reply)


def _quit(server: smtplib.SMTP) -> None:
    with suppress(OSError):
        server.quit()


@contextmanager
def _nothing_sent() -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, errors.MessageError) as error:  # smtplib's and ssl's errors are OSErrors
        raise NotDone(f"nothing was sent: {type(error).__name__}: {error}") from error


def _said(code: int, reply: bytes) -> str:
    return f"{code} {shorten(reply.decode(errors='replace'), 200)}"
