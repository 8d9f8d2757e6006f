from http.server import BaseHTTPRequestHandler, HTTPServer
from queue import Queue
from threading import Thread

import pytest

from stayhand.mcp import wire
from stayhand.mcp.remote import Remote


@pytest.mark.parametrize(
    ("status", "surely_not_done"), [(401, True), (429, True), (408, False), (499, False), (504, False)]
)
def test_a_gateway_that_stops_waiting_does_not_prove_that_nothing_happened(status, surely_not_done):
    class Gateway(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_error(status)

    with HTTPServer(("127.0.0.1", 0), Gateway) as gateway:
        Thread(target=gateway.handle_request, daemon=True).start()
        answers = Queue()
        remote = Remote(f"http://127.0.0.1:{gateway.server_port}/mcp", {}, {}, answers.put, print)
        remote.send(wire.request(1, "tools/call", {"name": "pay"}))
        answer = answers.get(timeout=60)
        remote.close()
    assert str(status) in answer["error"]["message"]
    assert type(answer) is (wire.Undelivered if surely_not_done else wire.Unanswered)
