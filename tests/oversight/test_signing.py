import json
import re
import time

import pytest

from stayhand.ledger import chain, registry
from tests.command_line import stayhand

GROUPS = {"finance": ["maria"], "support": ["ines"]}


def policy(version="desk@1", route="run", sign_off=("finance", "support"), groups=GROUPS):
    rules = {"approvals": {"groups": groups}, "tools": {"pay": {"route": route}}}
    return {"policy": version, "sign_off": list(sign_off), **rules}


@pytest.fixture
def desk(make_gate):
    def make(rules, **options):
        gate = make_gate(rules, **options)
        gate.tool("final", name="pay")(lambda amount: make.paid.append(amount))
        return gate

    make.paid = []
    return make


@pytest.fixture
def sign(tmp_path, store, maria):
    maria.actions()  # makes the ledger

    def run(rules, name, *options):
        path = tmp_path / "signed.yaml"
        path.write_text(rules if isinstance(rules, str) else json.dumps(rules))
        return stayhand("policy", "sign", path, "--as", name, "--store", store, *options)

    return run


@pytest.fixture
def in_force(desk, sign):
    assert [sign(policy(), name).code for name in ("maria", "ines")] == [0, 0]
    gate = desk(policy())
    assert pay(gate, 0).status == "done"
    return gate


def pay(gate, amount=1, **options):
    return gate.call("pay", {"amount": amount}, **options)


def test_a_gate_refuses_until_every_group_has_signed_and_then_needs_no_restart(desk, sign, store, maria):
    gate = desk(policy())
    refused = pay(gate)
    assert (refused.status, refused.code) == ("refused", "policy_error")
    assert gate.ledger.read(registry.gates) == {}
    assert "Still to sign: support" in sign(policy(), "Maria").out
    command = re.search(r"stayhand (policy sign \w+) --as NAME --group support", pay(gate).message)[1]
    assert desk.paid == []
    assert "every signature for desk" in stayhand(*command.split(), "--as", "ines", "--store", store).out
    assert (pay(gate).status, desk.paid) == ("done", [1])
    chain.seal_all(gate.ledger)
    assert gate.ledger.read(lambda session: list(chain.problems(session))) == []
    rows = gate.ledger.read(lambda s: s.query("SELECT actor FROM {history} WHERE event = 'policy_signed' ORDER BY seq"))
    assert [actor for (actor,) in rows] == ["Maria", "ines"]


def test_comments_and_layout_are_not_content_but_a_rule_is(desk, sign):
    laid_out = f"# agreed on Monday\n{json.dumps(policy(), indent=4)}\n"
    assert [sign(laid_out, name).code for name in ("maria", "ines")] == [0, 0]
    assert pay(desk(policy(route="hold"))).status == "refused"
    assert pay(desk(policy())).status == "done"


def test_only_a_member_signs_and_one_in_two_groups_must_choose(sign):
    assert (sign(policy(), "omar").code, sign(policy(), "ines", "--group", "finance").code) == (1, 1)
    assert sign(policy(), "maria", "--group", "finanse").code == 2
    both = policy(groups={"finance": ["maria"], "support": ["maria"]})
    assert "--group" in sign(both, "maria").err
    assert sign(both, "maria", "--group", "support", "--json").json["missing"] == ["finance"]
    assert sign(both, "maria", "--group", "support", "--json").json["new"] is False
    assert "nobody has to sign" in sign(policy(sign_off=()), "maria").err


def test_a_new_policy_cannot_appoint_its_own_signers(in_force, desk, sign):
    coup = policy("desk@2", groups={"finance": ["omar"], "support": ["omar"]})
    assert "in the policy that is in force" in sign(coup, "omar", "--group", "finance").err
    for group in GROUPS:  # accepted for a gate that has no policy yet, which must not count here
        assert sign(coup, "omar", "--group", group, "--gate", "another").code == 0
    gate = desk(coup)
    assert pay(gate).status == "refused"
    assert [sign(coup, name).code for name in ("maria", "ines")] == [0, 0]
    assert pay(gate).status == "done"


@pytest.mark.parametrize("successor", [policy("desk@2", sign_off=()), {"default": "run"}])
def test_dropping_sign_off_needs_the_same_signatures(in_force, desk, sign, successor):
    gate = desk(successor)
    assert "the one that it replaces" in pay(gate).message
    assert gate.ledger.read(registry.gates)["desk"].policy_hash == in_force.policy.hash
    assert pay(in_force, 2).status == "done"
    assert [sign(successor, name).code for name in ("maria", "ines")] == [0, 0]
    assert pay(gate).status == "done"


def test_a_version_name_means_one_content_on_each_gate(desk, sign):
    first, edited = policy(sign_off=()), policy(sign_off=(), route="hold")
    assert pay(desk(first)).status == "done"
    assert pay(desk({**first, "policy": "desk@2"}), 2).status == "done"
    refused = pay(desk(edited), 3)
    assert "Change the name" in refused.message
    assert refused.record.decision.policy_version is None
    assert "Change the name" in sign(policy(), "maria").err
    assert pay(desk(edited, name="other"), 3).status == "held"
    assert pay(desk(first), 4).status == "done"
    for amount, rules in enumerate((first, edited), 5):
        assert pay(desk({**rules, "policy": None}), amount).status != "refused"


def test_an_unsigned_policy_neither_releases_nor_drops_what_waits(desk, sign, clock):
    held = pay(desk(policy(route="hold", sign_off=())))
    successor = policy("desk@2", route="hold", sign_off=["finance"])
    gate = desk(successor)
    clock.advance(minutes=2)
    assert (gate.work(), gate.outcome(held.id).status) == (0, "held")
    sign(successor, "maria")
    assert (gate.work(), desk.paid) == (1, [1])


def test_a_background_worker_starts_once_signed_with_no_call(desk, sign, clock):
    held = pay(desk(policy(route="hold", sign_off=())))
    successor = policy("desk@2", route="hold", sign_off=["finance"])
    gate = desk(successor)
    gate.start()
    clock.advance(minutes=2)
    sign(successor, "maria")
    end = time.monotonic() + 60
    while gate.outcome(held.id).status != "done" and time.monotonic() < end:
        time.sleep(0.05)
    assert desk.paid == [1]


def test_analysis_needs_no_signature(desk, tmp_path):
    tried = pay(desk(policy(route="hold")), dry_run=True)
    assert (tried.status, "not in force" in tried.message) == ("held", True)
    path, runs = tmp_path / "p.yaml", tmp_path / "runs.jsonl"
    path.write_text(json.dumps(policy() | {"tools": {"pay": {"kind": "final", "route": "run"}}}))
    runs.write_text('{"calls": [{"tool": "pay", "arguments": {}}]}')
    assert stayhand("policy", "check", path).code == 0
    assert stayhand("policy", "explain", path, "pay", "--args", "{}", "--json").json["route"] == "run"
    assert stayhand("replay", runs, "--policy", path, "--json").json["suites"][0]["ran"] == 1
