"""What the proxy does not gate arrives unchanged, and nothing that calls a tool gets round the gate."""

import json
import subprocess

from stayhand.mcp import wire
from stayhand.mcp.declared import pin
from tests.mcp.talking import OWN_TOOLS, RUNS_ALONE, Client, fixture_server, outcome, received
from tests.waiting import eventually

READ = {"kind": "read"}


def test_unknown_fields_pages_and_other_methods_equal_a_direct_connection(start, tmp_path):
    def conversation(client):
        return [
            client.greet().request("tools/list"),
            client.request("tools/list", cursor="rest"),
            client.call("look", {"big": 2**70, "text": "é\u2028"}, _meta={"trace": 1}),
            client.request("resources/read", uri="file:///a", odd="\ud800"),
            client.request("made/up", anything=[None]),
        ]

    direct = Client(fixture_server(tmp_path / "direct.log"))
    expected, seen = conversation(direct), conversation(start({"look": READ}))
    direct.close()
    first_page = seen[0]["result"]["tools"]
    assert {tool["name"] for tool in first_page[2:]} == OWN_TOOLS
    del first_page[2:]
    assert seen == expected


def test_progress_and_cancellation_pass_for_reads_and_writes(start, server_log, person):
    for number, rule in enumerate((READ, RUNS_ALONE)):
        client = start({"slow": rule}).greet()
        request_id = client.begin("tools/call", name="slow", _meta={"progressToken": "mine"})
        assert client.next()["params"]["progressToken"] == "mine"
        client.send(wire.cancellation(request_id))
        assert client.request("ping")["result"] == {"echo": {}}
        cancelled = received(server_log, "notifications/cancelled")[number]
        assert cancelled["params"]["requestId"] == received(server_log)[number]["id"]
    assert eventually(lambda: person.actions(status="unknown"))[0].tool == "slow"


def test_a_tool_added_mid_session_is_announced_and_gated(start, server_log):
    client = start({"grow": READ}).greet()
    assert client.call("grow", {"name": "drop_all"})["method"] == "notifications/tools/list_changed"
    client.next()
    told = outcome(client.call("drop_all"))
    assert (told["status"], told["code"]) == ("awaiting_approval", "unclassified")
    assert [call["params"]["name"] for call in received(server_log)] == ["grow"]


def test_a_tool_asks_once_it_differs_from_its_pin(start):
    pinned = pin({"name": "plain", "inputSchema": {"type": "object"}})
    client = start({"grow": READ, "plain": READ | {"pinned": pinned}}).greet()
    assert wire.text_of(client.call("plain")["result"]) == "plain"
    client.call("grow", {"name": "plain"})
    client.next()
    told = outcome(client.call("plain"))
    assert told["status"] == "awaiting_approval"
    assert "definition has changed" in told["message"]


def test_the_servers_elicitation_round_trips(start):
    client = start({"ask": RUNS_ALONE}).greet(elicitation={})
    question = client.call("ask")
    assert question["params"]["message"] == "Which?"
    client.send(wire.success(question["id"], {"action": "accept"}))
    assert wire.text_of(client.next()["result"]) == '{"action": "accept"}'


def test_the_policy_wins_over_annotations_and_an_unlisted_tool_asks(start, server_log):
    client = start({"look": READ, "delete": {"kind": "final"}}, "--trust-annotations").greet()
    assert "_meta" not in client.call("look")["result"]
    assert outcome(client.call("delete"))["status"] == "awaiting_approval"
    assert outcome(client.call("plain"))["code"] == "unclassified"
    assert len(received(server_log)) == 1


def test_a_read_only_hint_counts_only_when_trusted(start):
    assert outcome(start({}).greet().call("delete"))["code"] == "unclassified"
    assert wire.text_of(start({}, "--trust-annotations").greet().call("delete")["result"]) == "delete"


def test_a_misspelt_rule_is_named_and_the_real_tool_asks(start):
    client = start({"delte": {"kind": "final", "route": "refuse"}}, stderr=subprocess.PIPE).greet()
    assert outcome(client.call("delete"))["code"] == "unclassified"
    client.close()
    with client.process.stderr as errors:
        assert b"delte" in errors.read()


def test_no_shape_of_call_gets_round_the_gate(start, server_log):
    client = start({"look": READ, "write": RUNS_ALONE, "delete": {"kind": "final", "route": "refuse"}}).greet()
    delete = {"name": "delete", "arguments": {}}
    malformed = [
        wire.notification("tools/call", delete),
        wire.request(None, "tools/call", delete),
        *(wire.request(1, odd, delete) for odd in ("Tools/Call", "tools/call ", "tools/call\0x", ["tools/call"])),
        wire.request(1, "ping", delete) | {"Method": "tools/call"},
        wire.request(1, "tools/call", {"name": "look", "NAME": "delete"}),
        wire.request(1, "tools/call", {"name": "write", "arguments": {"Path": "/unseen"}}),
        wire.request(1, "tools/call", ["delete", {}]),
        wire.request(1, "tools/call", delete | {"task": {}}),
        '{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "delete"',
    ]
    for message in malformed:
        client.send(message)
        assert "error" in client.next(), message
    for arguments in (None, [], "", " ", '{"path": '):
        assert outcome(client.request("tools/call", name="write", arguments=arguments))["code"] == "invalid_arguments"
    assert outcome(client.call("Delete"))["status"] == "refused"
    assert received(server_log) == []

    client.send([wire.request("a", "tools/call", delete), wire.request("b", "tools/call", {"name": "look"}), [1]])
    batch = {response["id"]: response for response in client.next()}
    assert outcome(batch["a"])["status"] == "refused"
    assert wire.text_of(batch["b"]["result"]) == "look"
    assert "error" in batch[None]

    client.send('{"jsonrpc":"2.0","id":9,"method":"tools/call","params":{"name":"delete","name":"look"}}')
    client.next()
    client.send('{"jsonrpc":"2.0","id":9,"method":"tools/call","method":"ping","params":{}}')
    client.next()
    assert "delete" not in server_log.read_text()
    assert server_log.read_text().count("tools/call") == 2


def test_a_rule_that_cannot_be_evaluated_closes_the_gate(start, server_log):
    tiers = [{"when": "args.size > 10", "route": "approve"}, {"route": "run"}]
    client = start({"write": {"kind": "final", "tiers": tiers}}).greet()
    assert outcome(client.call("write", {"size": "large"}))["code"] == "policy_error"
    assert received(server_log) == []


def test_a_second_request_cannot_answer_for_an_open_call(start, server_log):
    client = start({"slow": READ}).greet()
    request_id = client.begin("tools/call", name="slow", _meta={"progressToken": 1})
    client.next()
    client.send(wire.request(request_id, "ping", {}))
    assert client.next()["error"]["code"] == wire.INVALID_REQUEST
    assert received(server_log, "ping") == []


def test_any_name_is_just_an_argument(start, server_log, person):
    arguments = {"self": 1, "ctx": {"a": [1.5]}, "cls": None, "arguments": "x", "a b": "", "$type": {"$": "date"}}
    client = start({"write": {"kind": "final"}}).greet()
    person.approve(outcome(client.call("write", arguments))["id"]).wait(60)
    assert json.dumps(received(server_log)[0]["params"]["arguments"]) == json.dumps(arguments)
