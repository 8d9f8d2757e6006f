import json
import re
import sys
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from stayhand.policy.loading import load_policy
from tests.command_line import stayhand
from tests.policy.samples import DESK

APP = """
from stayhand import Gate
gate = Gate("app", reviewers={"second_look": bool})

@gate.tool("final")
def close_account(account: str): ...

@gate.tool("final")
def send_email(to: str, cc: str, body: str): ...
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "checked_app.py").write_text(APP)
    (tmp_path / "p.yaml").write_text(DESK)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    yield
    sys.modules.pop("checked_app", None)


def check(*options, change=("", "")):
    Path("p.yaml").write_text(DESK.replace(*change))
    return stayhand("policy", "check", "p.yaml", *options)


def test_a_sound_policy_passes_and_makes_no_ledger():
    result = check("--json")
    assert result.code == 0
    assert result.json["approvals_per_day"][0] == {"group": "finance", "expected": "20", "allowed": 20}
    assert result.json["findings"] == []
    assert "p.yaml:2: sign_off: there is no group `legal`" in check(change=("sign_off: finance", "sign_off: legal")).out
    assert not Path("default.db").exists()
    assert check("--gate", "checked_app:gate").code == 0


@pytest.mark.parametrize(
    ("change", "line", "words"),
    [
        (("share: 60", "share: 59.5"), 20, "sum to 99.5"),
        ((", share: 60", ""), 24, "give this one its own"),
        (("day: 200", "day: 210"), 15, "21 requests a day are expected for finance, and 20"),
        (("route: confirm", "route: approve"), 13, "70 requests a day are expected for all approvers"),
        (("  send_email:", "  send_mail:"), 25, "did you mean `send_email`"),
        (("[close_account", "[close_acount"), 8, "did you mean `close_account`"),
        (("args.body", "args.bodyy"), 29, "did you mean `body`"),
        (("facts.frozen", "args.acount == 'a'"), 21, "did you mean `account`"),
        (("route: run", "route: run, review: second"), 24, "did you mean `second_look`"),
    ],
)
def test_a_failed_check(change, line, words):
    result = check("--gate", "checked_app:gate", change=change)
    assert result.code == 1
    assert re.search(rf"error: p.yaml:{line}: .*{re.escape(words)}", result.out)


def test_a_policy_that_cannot_be_loaded():
    result = check(change=("currency", "curency"))
    assert result.code == 2
    assert "p.yaml:4" in result.err
    assert stayhand("policy", "check", "absent.yaml").code == 2


@pytest.mark.parametrize(
    ("tools", "code"),
    [
        (["close_account", "send_email"], 0),
        (["close_account"], 1),
        ([{"function": {"name": "close_account"}}, {"name": "send_email"}], 0),
        ({"tools": ["close_account", {"name": "send_email", "inputSchema": {"properties": {"to": {}}}}]}, 1),
        ([5], 2),
        ("send_email", 2),
    ],
)
def test_against_a_tool_list(tools, code):
    Path("tools.json").write_text(json.dumps(tools))
    assert check("--tools", "tools.json").code == code


def test_against_the_tools_that_a_ledger_has_seen(make_gate, store):
    make_gate().tool("final", name="close_accounts")(lambda: None)()
    result = check("--store", store)
    assert result.code == 0
    assert "`close_account` matches no tool in the ledger; did you mean `close_accounts`" in result.out


def explain(*options):
    return stayhand("policy", "explain", "p.yaml", *options)


def test_plain_words():
    assert "if effect.worth > 1000, a call needs approval from finance" in explain().out
    assert "close_account" not in explain("send_email").out
    assert "did you mean `send_email`" in explain("send_mail").out


def test_one_call_shows_the_tiers_passed_over():
    found = explain("close_account", "--facts", '{"frozen": false}', "--amount", "1200 EUR", "--json").json
    assert (found["route"], found["tier"], found["radius"]) == ("approve", "large", "30.400000")
    assert [tier["verdict"] for tier in found["tiers"]] == ["passed over", "matched", "not reached", "not reached"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["send_email", "--args", '{"to": "a@example.com"}'], "held for 2m"),
        (["send_email", "--args", '{"to": "a@example.org"}'], "Strangers: a@example.org"),
        (["send_email", "--args", '{"to": "a@example.org"}', "--surface", "chat"], "recipient_not_in_scope"),
        (["close_account", "--args", "{}"], "needs `frozen`"),
        (["close_account", "--account", "a", "--owner", "b"], "out_of_scope"),
        (["other", "--count", "6"], "bulk"),
        (["other", "--kind", "read"], "runs at once"),
        (["other", "--kind", "undoable"], "runs at once"),
        (["other", "--kind", "unclassified"], "Code: unclassified"),
    ],
)
def test_one_call(options, words):
    assert words in explain(*options).out
    assert not Path("default.db").exists()


@pytest.mark.parametrize(
    "options", [["--args", "{}"], ["t", "--args", "[]"], ["t", "--amount", "x"], ["t", "--kind", "x"]]
)
def test_a_call_that_makes_no_sense(options):
    assert explain(*options).code == 2


def fits_the_schema(text):
    schema = stayhand("policy", "schema").json
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema).is_valid(YAML(typ="safe").load(text))


@pytest.mark.parametrize(
    "text",
    [
        DESK,
        "policy: 3\ntrust_request: yes\nknown: 12345\nknown_from: run.facts.friends\nbudget:\nlimits:",
        "tools: {a: , b: {rollout: shadow}, c: {rollout: {stage: shadow}}, d: {rollout: {stage: 5%}}}",
        "tools: {a: {hold: 1h30m, tolerance: 5, key: id, effect: {count: 2, uncertain: true, targets: args.id}}}",
        "tools: {a: {tiers: [{when: true, route: run, share: 2.5%}, {route: hold}]}}",
        "limits: [{calls: '5', per: run, kind: [final, compensable]}]",
    ],
)
def test_the_schema_accepts_what_loads(text):
    load_policy(YAML(typ="safe").load(text))
    assert fits_the_schema(text)


@pytest.mark.parametrize(
    "text",
    ["tool: {}", "default: ask", "limits: [{calls: 1, per: day}]", "tools: {a: {hold: 9}}", "tools: {a: {route: }}"],
)
def test_the_schema_rejects_mistakes(text):
    assert not fits_the_schema(text)
