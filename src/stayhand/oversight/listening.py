"""The socket that the console and the MCP proxy serve on."""

import socket

from stayhand.model.errors import Error


def listen(host: str, port: int) -> socket.socket:
    """Call it before printing any link, so that the link cannot lead to some other program on the port."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise Error(f"cannot listen on {host}, port {port}: {error.strerror}; try another --port or --host") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer on a kept connection waits 40 ms
    return listener
