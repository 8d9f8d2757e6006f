"""A loopback proxy that cuts a PostgreSQL connection in the middle of a commit."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

_COMMIT = b"P\x00\x00\x00\x0e\x00COMMIT\x00"  # the message that has the server parse it
_READY = b"Z\x00\x00\x00\x05I"  # the server is idle, and in no transaction
_SHUTTING_DOWN = b"E\x00\x00\x00\x22SFATAL\x00C57P01\x00Mshutting down\x00\x00"


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        proxy, client = self.server, self.request
        with socket.create_connection(proxy.upstream) as server, suppress(ConnectionError):
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while not proxy.down:
                for source in select.select([client, server], [], [])[0]:
                    data = source.recv(1 << 20)
                    if not data or proxy.down:
                        return None
                    if source is client and _COMMIT in data and proxy.is_the_one():
                        return self._cut(server, data)
                    (server if source is client else client).sendall(data)
        return None

    def _cut(self, server, commit):
        if self.server.freezes:
            server.sendall(commit[: commit.index(_COMMIT)])
            self.server.cuts += 1
            while server.recv(1 << 20):  # until the server hangs up
                pass
            return
        if self.server.lands:
            server.sendall(commit)
            answer = b""
            while not answer.endswith(_READY):
                answer += server.recv(1 << 20)
            if self.server.says_goodbye:
                self.request.sendall(answer.removesuffix(_READY) + _SHUTTING_DOWN)
        self.server.down = self.server.stays_down
        self.server.cuts += 1


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), _Relay)
        parts = urlsplit(url)
        self.upstream = (parts.hostname, parts.port)
        self.url = url.replace(f":{parts.port}/", f":{self.server_address[1]}/") + "?sslmode=disable"
        self.down = self.lands = self.stays_down = False
        self.freezes = False  # the server gets all that comes before the commit, and the connection stays open
        self.says_goodbye = False  # a commit that lands is followed by an error, as at a shutdown
        self.commits = self.cuts = 0
        self._fatal = None

    def cut(self, number, *, lands, stays_down):
        """Cut the commit of that number, counted from now. If it `lands`, only the server's answer is lost."""
        self.commits, self.cuts, self._fatal, self.lands, self.stays_down = 0, 0, number, lands, stays_down

    def mend(self):
        self._fatal, self.down = None, False

    def is_the_one(self):
        self.commits += 1
        return self.commits - 1 == self._fatal


@contextmanager
def proxy_to(url):
    with Proxy(url) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
