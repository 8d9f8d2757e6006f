"""The fixtures of the tests that put the proxy in front of `fixture_server`."""

import pytest

from stayhand import Operator
from tests.mcp.talking import Client, fixture_server, policy_file, proxied


@pytest.fixture
def server_log(tmp_path):
    return tmp_path / "server.log"


@pytest.fixture
def start(tmp_path, server_log):
    clients = []

    def start(tools, *options, policy=None, server=None, **popen):
        path = policy_file(tmp_path, tools, **policy or {})
        clients.append(Client(proxied(server or fixture_server(server_log), "--policy", path, *options), **popen))
        return clients[-1]

    yield start
    for client in clients:
        client.close()


@pytest.fixture
def person():
    with Operator("maria") as operator:
        yield operator
