"""Tasks and subscriptions in the revision with no handshake, on stdio and across HTTP in both directions."""

from contextlib import ExitStack

import pytest

from stayhand.mcp import wire
from tests.mcp.talking import RUNS_ALONE, STATELESS, fixture_server, outcome, over_http, policy_file, received
from tests.waiting import eventually

WITH_TASKS = STATELESS | {wire.CAPABILITIES: {"extensions": {"io.modelcontextprotocol/tasks": {}}}}
TOOLS = {"write": RUNS_ALONE, "grow": {"kind": "read"}}


@pytest.fixture(params=["stdio", "http"])
def client(request, start, tmp_path, server_log):
    with ExitStack() as stack:
        server = None
        if request.param == "http":  # a second proxy, with its own ledger, puts the server at a URL
            (far := tmp_path / "far").mkdir()
            options = "--no-auth", "--store", far / "ledger.db", "--policy", policy_file(far, {"*": {"kind": "read"}})
            server = [stack.enter_context(over_http(fixture_server(server_log), far, *options))]
        client = start(TOOLS, server=server)
        yield client
        client.close()


def test_a_task_runs_until_it_ends_and_only_a_real_result_is_done(client, person, server_log):
    result = {"content": [{"type": "text", "text": "written"}]}
    endings = {
        "good": ({"status": "completed", "result": result}, "done"),
        "error": ({"status": "completed", "result": result | {"isError": True}}, "unknown"),
        "broken": ({"status": "failed", "error": {"code": -32603, "message": "disk full"}}, "unknown"),
        "cancelled": ({"status": "cancelled"}, "unknown"),
    }
    for run, (ending, status) in endings.items():
        created = client.call("write", {"ends": ending}, _meta=WITH_TASKS | {"stayhand/run": run})["result"]
        assert (created["resultType"], created["taskId"]) == ("task", "t2")
        assert client.request("tasks/get", taskId="t2", _meta=WITH_TASKS)["result"]["status"] == "input_required"
        (card,) = person.actions(run=run)
        assert card.status == "running"
        client.request("tasks/update", taskId="t2", inputResponses={}, _meta=WITH_TASKS)
        assert card.wait(60).status == status
    assert person.actions(run="good")[0].result == result
    assert "disk full" in person.actions(run="broken")[0].error
    assert len(received(server_log)) == len(endings)
    assert all(poll["params"]["_meta"] == WITH_TASKS for poll in received(server_log, "tasks/get"))


def test_a_subscription_hears_of_a_new_tool_which_is_gated_and_can_be_ended(client, server_log):
    listening = client.begin("subscriptions/listen", notifications={"toolsListChanged": True}, _meta=STATELESS)
    ours = {"_meta": {wire.SUBSCRIPTION: listening}}
    assert client.next() == wire.notification("notifications/subscriptions/acknowledged", ours)
    heard = [client.call("grow", {"name": "drop"}, _meta=STATELESS), client.next()]
    assert wire.notification("notifications/tools/list_changed", ours) in heard
    assert outcome(client.call("drop", _meta=STATELESS))["code"] == "unclassified"
    client.send(wire.cancellation(listening))
    (cancelled,) = eventually(lambda: received(server_log, "notifications/cancelled"))
    assert cancelled["params"]["requestId"] == received(server_log, "subscriptions/listen")[0]["id"]
