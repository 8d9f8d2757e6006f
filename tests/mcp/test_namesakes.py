"""A change of key must not quietly shed a gate's stop, limits or work."""

import os
import subprocess

import pytest

from stayhand import Gate
from stayhand.mcp.namesakes import refuse_a_fresh_start
from stayhand.mcp.naming import gate_name
from stayhand.model.errors import BadInput
from tests.mcp.talking import RUNS_ALONE, outcome, received

OLD, ROTATED, ELSEWHERE = "pay-aaaaaa-1111-00000000", "pay-aaaaaa-1111-ffffffff", "pay-aaaaaa-2222-ffffffff"
DAILY = RUNS_ALONE | {"limits": [{"calls": 1, "per": "all", "within": "24h"}]}


def with_key(key):
    return os.environ | {"PAYMENTS": key}


def refusal(start, tools, *options, code=2):
    client = start(tools, *options, env=with_key("rotated"), stderr=subprocess.PIPE)
    with client.process.stderr as errors:
        assert client.close() == code
        return " ".join(errors.read().decode().split())


def test_a_rotated_key_starts_only_once_it_is_named_and_then_keeps_its_limit(start, person, server_log):
    first = start({"write": DAILY}, env=with_key("old")).greet()
    gate = person.show(outcome(first.call("write"))["id"]).gate
    first.close()
    assert f"--name {gate}, which has calls that count against a limit" in refusal(start, {"write": DAILY})
    rotated = start({"write": DAILY}, "--name", gate, env=with_key("rotated")).greet()
    assert (outcome(rotated.call("write"))["code"], len(received(server_log))) == ("limit", 1)


def test_an_undo_that_needs_the_server_is_not_stranded(start, person, server_log):
    tools = {"write": {"kind": "undoable", "undo": {"tool": "delete"}, "undo_if": "true"}}
    free = {"budget": {"weights": {"undoable": 0}}}
    first = start(tools, policy=free, env=with_key("old")).greet()
    done = person.show(outcome(first.call("write"))["id"])
    first.close()
    assert "can still undo" in refusal(start, tools)
    person.undo(done.id)
    start(tools, "--name", done.gate, policy=free, env=with_key("rotated")).greet()
    assert person.show(done.id).wait(60).status == "undone"


def test_with_no_ledger_to_ask_it_needs_a_name(start, tmp_path):
    (broken := tmp_path / "broken.db").write_text("not a database" * 100)
    assert "broken.db" in refusal(start, {}, "--store", broken, code=1)
    named = start({}, "--store", broken, "--name", "pay").greet()
    assert outcome(named.call("write"))["code"] == "ledger_unavailable"


@pytest.mark.parametrize(
    ("rule", "hours_later", "rotated", "elsewhere"),
    [
        ({"route": "approve"}, 1, "actions that wait", None),
        (RUNS_ALONE, 0, "a run's budget", None),
        (RUNS_ALONE, 1, None, None),
        (DAILY, 23, "a limit", "a limit"),
        (DAILY, 25, None, None),
    ],
)
def test_it_asks_only_while_something_is_at_stake(make_gate, clock, rule, hours_later, rotated, elsewhere):
    policy = {"tools": {"pay": rule}}
    make_gate(policy, name=OLD).tool("final", name="pay")(lambda: None)()
    clock.advance(hours=hours_later)
    for name, stake in {OLD: None, "pay-bbbbbb-1111-ffffffff": None, ROTATED: rotated, ELSEWHERE: elsewhere}.items():
        said = objection(make_gate(policy, name=name))
        assert stake in said if stake else said == ""


def test_a_stop_holds_under_any_key_and_in_any_folder(make_gate, maria):
    maria.stop("a freeze", gate=OLD)
    assert all("a stop in force" in objection(make_gate(name=name)) for name in (ROTATED, ELSEWHERE))
    maria.resume(gate=OLD)
    assert objection(make_gate(name=ROTATED)) == ""


def objection(gate: Gate):
    try:
        refuse_a_fresh_start(gate)
    except BadInput as error:
        return str(error)
    return ""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("npx pay --api-key=one", "npx pay --api-key=two"),
        ("npx @acme/pay@1.2.0", "npx @acme/pay@latest"),
        ("uvx pay==1.2", "uvx pay"),
        ("https://example.com/mcp?key=one", "https://example.com/mcp?key=two"),
    ],
)
def test_a_key_or_version_in_the_command_gives_a_namesake(make_gate, maria, old, new):
    maria.stop("a freeze", gate=gate_name(old.split()))
    assert "a stop in force" in objection(make_gate(name=gate_name(new.split())))
