"""Calls that wait, fail, pause or are put to the client's user."""

import json

import pytest

from stayhand.mcp import wire
from tests.mcp.talking import RUNS_ALONE, STATELESS, outcome, received
from tests.waiting import eventually

FINAL = {"kind": "final"}
YES = {"action": "accept", "content": {"approve": True}}
CAN_ASK = STATELESS | {wire.CAPABILITIES: {"elicitation": {"form": {}}}}


def test_a_waiting_call_is_answered_joined_and_carried_out_once_even_after_a_restart(start, server_log, person):
    client = start({"delete": FINAL}).greet()
    response = client.call("delete", {"n": 1})
    told = json.loads(wire.text_of(response["result"]))
    assert response["result"]["isError"] is True
    assert told["message"].startswith("Not done yet")
    assert f"stayhand approve {told['id']} --store" in told["approve"]
    client.close()

    client = start({"delete": FINAL}).greet()
    assert outcome(client.call("delete", {"n": 1}))["id"] == told["id"]
    assert received(server_log) == []
    assert person.approve(told["id"]).wait(60).status == "done"
    status = json.loads(wire.text_of(client.call("action_status", {"action_id": told["id"]})["result"]))
    assert (status["status"], status["result"]["structuredContent"]) == ("done", {"n": 1})
    again = client.call("delete", {"n": 1})
    assert outcome(again)["repeat"]
    assert again["result"]["structuredContent"] == {"n": 1}
    assert len(received(server_log)) == 1


def test_a_call_carried_out_later_has_the_very_arguments_that_were_sent(start, server_log, person):
    odd = {"n": [1.0, 10**30, 1e-7, -0.0, True, None], "text": "e\u0301\u2028\0", "$": {"$decimal": "1"}, "reason": ""}
    client = start({"plain": FINAL}).greet()
    assert person.approve(outcome(client.call("plain", odd))["id"]).wait(60).status == "done"
    assert json.dumps(received(server_log)[0]["params"]["arguments"], sort_keys=True) == json.dumps(odd, sort_keys=True)


def test_a_hold_releases_itself_with_no_handshake(start, server_log):
    client = start({"write": FINAL | {"hold": "1s"}})
    response = client.call("write", _meta=STATELESS)
    assert (outcome(response)["status"], response["result"]["resultType"]) == ("held", "complete")
    assert eventually(lambda: received(server_log))[0]["params"]["_meta"][wire.REVISION] == wire.STATELESS_REVISION


def test_a_stop_refuses_reads(start, person):
    client = start({"look": {"kind": "read"}}).greet()
    client.call("look")
    person.stop("drill")
    assert outcome(client.call("look"))["code"] == "stopped"


def test_a_servers_error_arrives_unchanged_and_is_a_failure_only_if_it_proves_so(start, person):
    def error_result(text):
        return {"result": {"isError": True, "content": [{"type": "text", "text": text}], "madeUp": 1}}

    cases = [
        (error_result("the disk filled up half-way"), "unknown"),
        (error_result("MCP error -32602: Input validation error: path"), "failed"),
        ({"error": {"code": -32602, "message": "no such column", "data": [1]}}, "failed"),
        ({"error": {"code": -32602, "message": "Output validation error"}}, "unknown"),
        ({"error": {"code": -32603, "message": "timed out"}}, "unknown"),
    ]
    client = start({"fail": RUNS_ALONE}).greet()
    for number, (answer, status) in enumerate(cases):
        response = client.call("fail", {"with": answer}, _meta={"stayhand/run": f"case-{number}"})
        if "result" in answer and status == "unknown":
            told = json.loads(response["result"]["content"].pop()["text"])
            assert told["status"] == response["result"].pop("_meta")["stayhand/outcome"]["status"] == "unknown"
            assert "fails_cleanly" in told["advice"]
        assert response == {"jsonrpc": "2.0", "id": response["id"], **answer}
        assert [card.status for card in person.actions(run=f"case-{number}")] == [status]


@pytest.mark.parametrize(
    ("declared", "statuses"),
    [(True, ["failed", "failed", "unknown"]), (["*no such*"], ["failed", "unknown", "failed"])],
)
def test_the_policy_says_which_errors_are_clean(start, server_log, person, declared, statuses):
    client = start({"fail": {"kind": "final", "route": "run", "fails_cleanly": declared}}).greet()
    errors = [{"result": {"isError": True, "content": [{"type": "text", "text": t}]}} for t in ("no such file", "late")]
    errors.append({"error": {"code": -32603, "message": "no such row"}})
    for run, answer, status in zip("abc", errors, statuses, strict=True):
        before = len(received(server_log))
        for _ in range(2):
            client.call("fail", {"with": answer}, _meta={"stayhand/run": run})
        tries = 2 if status == "failed" else 1
        assert [card.status for card in person.actions(run=run)] == [status] * tries
        assert len(received(server_log)) - before == tries


def test_input_required_rounds_are_one_action(start, server_log, person):
    client = start({"confirm": RUNS_ALONE})
    first = client.call("confirm", _meta=STATELESS)["result"]
    assert first == {"resultType": "input_required", "requestState": "round-1", "inputRequests": {}}
    second = client.call("confirm", _meta=STATELESS, requestState="round-1", inputResponses={})
    assert [(card.id, card.status) for card in person.actions()] == [(outcome(second)["id"], "done")]
    assert received(server_log)[1]["params"]["requestState"] == "round-1"


def test_a_task_is_recorded_with_its_real_result(start, person):
    client = start({"write": RUNS_ALONE}).greet()
    assert client.call("write", {"n": 1}, task={})["result"] == {"task": {"taskId": "t1", "status": "working"}}
    assert eventually(lambda: person.actions(status="done"))[0].result["structuredContent"] == {"n": 1}


@pytest.mark.parametrize("rule", [FINAL, {"kind": "read", "route": "approve"}])
def test_the_user_is_asked_by_elicitation(start, server_log, person, rule):
    client = start({"write": rule}).greet(elicitation={})
    answers = {
        "a": (YES, "done"),
        "b": ({"action": "decline"}, "rejected"),
        "c": ({"action": "cancel"}, "awaiting_approval"),
    }
    for path, (answer, status) in answers.items():
        question = client.call("write", {"path": f"/{path}.txt"})
        assert f"/{path}.txt" in question["params"]["message"]
        client.send(wire.success(question["id"], answer))
        assert outcome(client.next())["status"] == status
    assert [call["params"]["arguments"] for call in received(server_log)] == [{"path": "/a.txt"}]


def test_a_call_approved_by_elicitation_gets_the_servers_own_answer(start):
    client = start({"fail": FINAL}).greet(elicitation={})
    error = {"code": -32603, "message": "timed out", "data": [1]}
    client.send(wire.success(client.call("fail", {"with": {"error": error}})["id"], YES))
    assert client.next()["error"] == error


def test_an_approval_given_elsewhere_answers_a_call_whose_user_is_being_asked(start, person):
    client = start({"write": FINAL}).greet(elicitation={})
    assert client.call("write")["method"] == "elicitation/create"
    person.approve(person.actions()[0].id)
    assert outcome(client.next())["status"] == "done"


def test_with_no_handshake_an_answer_counts_only_for_the_call_that_was_shown(start, server_log):
    client = start({"write": FINAL})

    def answer(question, path):
        responses = dict.fromkeys(question["inputRequests"], YES)
        state = question["requestState"]
        return client.call("write", {"path": path}, _meta=CAN_ASK, requestState=state, inputResponses=responses)

    other = answer(client.call("write", {"path": "a"}, _meta=CAN_ASK)["result"], "b")["result"]
    assert other["resultType"] == "input_required"
    assert received(server_log) == []
    assert answer(other, "b")["result"]["structuredContent"] == {"path": "b"}
    (call,) = received(server_log)
    assert "requestState" not in call["params"]


def test_the_user_is_not_asked_where_the_policy_names_approvers(start):
    client = start({"write": FINAL}, policy={"approvals": {"groups": {"ops": ["maria"]}}}).greet(elicitation={})
    assert outcome(client.call("write"))["status"] == "awaiting_approval"


def test_a_limit_outlasts_a_restart(start):
    tools = {"write": RUNS_ALONE | {"limits": [{"calls": 1, "per": "run"}]}}
    assert outcome(start(tools).greet().call("write"))["status"] == "done"
    assert outcome(start(tools).greet().call("write"))["code"] == "limit"
    assert outcome(start(tools, "--run", "another").greet().call("write"))["status"] == "done"
