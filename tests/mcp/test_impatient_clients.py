"""Clients that give up, retry, loop or run twice, and a policy that changes while a call waits."""

from stayhand.mcp import wire
from tests.mcp.talking import RUNS_ALONE, outcome, received
from tests.mcp.test_outcomes import FINAL, YES
from tests.waiting import eventually


def next_with(client, key, value):
    return next(message for message in iter(client.next, None) if message.get(key) == value)


def test_a_client_that_gives_up_during_the_question_and_retries_has_one_request_and_effect(start, server_log, person):
    client, questions = start({"write": FINAL}).greet(elicitation={}), []
    for gives_up in (True, True, False):
        request_id = client.begin("tools/call", name="write", arguments={"path": "/a"})
        if not questions:
            questions.append(next_with(client, "method", "elicitation/create"))
        if gives_up:
            client.send(wire.cancellation(request_id))
    (card,) = person.actions()
    assert (card.status, received(server_log)) == ("awaiting_approval", [])
    person.approve(card.id)
    told = outcome(next_with(client, "id", request_id))
    assert (told["id"], person.show(card.id).wait(60).status) == (card.id, "done")
    client.send(wire.success(questions[0]["id"], YES))  # the form that was left on the screen
    assert client.close() == 0
    assert (len(person.actions()), len(received(server_log))) == (1, 1)


def test_a_yes_to_a_request_that_was_withdrawn_meanwhile_runs_nothing(start, server_log, person):
    client = start({"write": FINAL}).greet(elicitation={})
    request_id = client.begin("tools/call", name="write")
    question = client.next()
    person.cancel(person.actions()[0].id)
    client.send(wire.success(question["id"], YES))
    assert outcome(next_with(client, "id", request_id))["status"] == "cancelled"
    assert client.close() == 0
    assert ([card.status for card in person.actions()], received(server_log)) == (["cancelled"], [])


def test_a_cancellation_reaches_only_its_own_call_among_several(start, server_log):
    client, ids = start({"slow": RUNS_ALONE}).greet(), {}
    for name in "abc":
        ids[name] = client.begin("tools/call", name="slow", arguments={"n": name}, _meta={"progressToken": name})
        assert client.next()["params"]["progressToken"] == name
    client.send(wire.cancellation(ids["b"]))
    (cancelled,) = eventually(lambda: received(server_log, "notifications/cancelled"))
    sent = {call["id"]: call["params"]["arguments"]["n"] for call in received(server_log)}
    assert sent[cancelled["params"]["requestId"]] == "b"
    client.process.terminate()


def test_a_loop_of_deletes_halts_at_its_cap_and_a_stop_cuts_in_sooner(start, server_log, person):
    client = start({"delete": RUNS_ALONE | {"limits": [{"calls": 10, "per": "run", "then": "halt"}]}}).greet()

    def delete(numbers):
        return [outcome(client.call("delete", {"n": number})).get("code") for number in numbers]

    assert delete(range(5)) == [None] * 5
    person.stop("from a phone")
    assert delete([5]) == ["stopped"]
    person.resume()
    assert delete(range(5, 200)) == [None] * 5 + ["halted"] * 190
    assert len(received(server_log)) == 10


def test_an_approved_call_is_refused_once_the_policy_refuses_everything(start, server_log, person):
    client = start({"delete": FINAL}).greet()
    waiting = outcome(client.call("delete"))["id"]
    client.close()
    person.approve(waiting)
    start({"*": FINAL | {"route": "refuse"}}).greet()
    assert (person.show(waiting).wait(60).status, received(server_log)) == ("refused", [])


def test_two_proxies_release_each_held_call_once(start, server_log, person):
    clients = [start({"write": FINAL | {"hold": "200ms"}}).greet() for _ in range(2)]
    held = [outcome(clients[number % 2].call("write", {"path": str(number)}))["id"] for number in range(10)]
    assert [person.show(each).wait(60).status for each in held] == ["done"] * 10
    assert [client.close() for client in clients] == [0, 0]
    assert sorted(call["params"]["arguments"]["path"] for call in received(server_log)) == list("0123456789")
