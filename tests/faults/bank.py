"""A fake payment service in a process of its own. It does whatever it is asked, as often as it is asked."""

import json
import socket
import socketserver
from collections import defaultdict
from contextlib import contextmanager
from typing import NamedTuple

from tests.faults.processes import PATIENCE, Child


class Entry(NamedTuple):
    verb: str
    item: str
    key: str  # the id of the action that asked for it


class _Teller(socketserver.StreamRequestHandler):
    def handle(self):
        line = self.rfile.readline()
        if not line.endswith(b"\n"):
            return  # its sender was killed
        name, entry, honour_key = json.loads(line)
        book = self.server.books[name]
        if entry and not (honour_key and entry in book):
            book.append(entry)
        self.wfile.write(json.dumps([] if entry else book).encode() + b"\n")


class _Server(socketserver.TCPServer):
    """One request at a time, so whoever reads a book sees all that a dead process had sent."""

    request_queue_size = 128

    def handle_error(self, request, client_address):
        """Its clients are killed in mid-sentence."""


class Bank(NamedTuple):
    address: tuple[str, int]

    def post(self, book, entry, *, honour_key=False):
        self._ask(book, entry, honour_key)

    def read(self, book):
        return self._ask(book, None, False)

    def _ask(self, *request):
        with socket.create_connection(self.address, PATIENCE) as connection, connection.makefile("rb") as answer:
            connection.sendall(json.dumps(request).encode() + b"\n")
            return json.loads(answer.readline())


@contextmanager
def open_bank():
    with _Server(("127.0.0.1", 0), _Teller) as server:
        server.books = defaultdict(list)
        with Child(server.serve_forever):
            yield Bank(server.server_address)
