"""A real mail server and real HTTP receivers, on loopback."""

import base64
import email
import email.policy
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest
from aiosmtpd.controller import Controller

from tests.postgres_server import free_port

PUBLIC_URL = "https://console.example/stayhand"
SECRET = "whsec_" + base64.b64encode(b"a signing key for the tests only").decode()


class Mail(NamedTuple):
    to: list[str]
    message: email.message.EmailMessage

    @property
    def text(self):
        return self.message.get_content()

    def token(self, purpose):
        return re.search(rf"{PUBLIC_URL}/{purpose}/(\S+)", self.text)[1]


class Mailbox:
    def __init__(self):
        self.received, self.reply, self.port = [], "250 OK", free_port()
        self.settings = {
            "public_url": PUBLIC_URL,
            "smtp": {"host": "127.0.0.1", "port": self.port, "sender": "Shop <desk@example.com>"},
        }

    @property
    def recipients(self):
        return sorted(address for mail in self.received for address in mail.to)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody@"):
            return f"550 No such user as {address}"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.reply.startswith("250"):
            message = email.message_from_bytes(envelope.content, policy=email.policy.default)
            self.received.append(Mail(envelope.rcpt_tos, message))
        return self.reply


@pytest.fixture
def mailbox():
    box = Mailbox()
    server = Controller(box, hostname="127.0.0.1", port=box.port, ready_timeout=60)
    server.start()
    yield box
    server.stop()


class Request(NamedTuple):
    path: str
    headers: dict[str, str]
    body: bytes


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests, self.status, self.headers = [], 200, {}
        self.may_answer = threading.Event()
        self.may_answer.set()
        self.place = f"127.0.0.1:{self.server_port}/hooks/t0ps3cret"
        self.url = f"http://{self.place}"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.requests.append(Request(self.path, {k.lower(): v for k, v in self.headers.items()}, body))
        self.server.may_answer.wait()
        self.send_response(self.server.status)
        for name, value in {"content-length": "0", **self.server.headers}.items():
            self.send_header(name, value)
        self.end_headers()

    do_GET = do_POST

    def log_message(self, *arguments):
        pass


@pytest.fixture
def listen():
    receivers = []

    def start():
        receivers.append(Receiver())
        threading.Thread(target=receivers[-1].serve_forever, args=(0.01,), daemon=True).start()
        return receivers[-1]

    yield start
    for receiver in receivers:
        receiver.may_answer.set()
        receiver.shutdown()
        receiver.server_close()


def everything_in(ledger):
    """All that the ledger holds, as text."""
    tables = ("actions", "history", "outbox", "posts", "tokens", "switches", "marks")
    return ledger.read(lambda session: repr([session.query(f"SELECT * FROM {{{table}}}") for table in tables]))
