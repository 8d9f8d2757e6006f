import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from stayhand.evidence.trial import try_call
from stayhand.model.effect import Effect
from stayhand.model.vocabulary import ROUTES
from stayhand.policy.diffing import changes
from stayhand.policy.loading import load_policy


def directions(old, new):
    old, new = (load_policy(YAML(typ="safe", pure=True).load(f"{{currency: GBP, {text}}}")) for text in (old, new))
    return {change.direction for change in changes(old, new)}


def tool(rules):
    return f"tools: {{pay: {{{rules}}}}}"


def when(condition):
    return tool(f"tiers: [{{name: big, when: '{condition}', route: approve}}, {{route: run}}]")


@pytest.mark.parametrize(
    ("strict", "loose"),
    [
        ("default: approve", "default: hold"),
        ("sign_off: [a]", ""),
        ("", "known: [a@example.com]"),
        ("", "trust_request: true"),
        ("budget: {per_tenant: 5}", ""),
        ("", "budget: {weights: {final: 1}}"),
        ("approvals: {groups: {a: [x]}}", "approvals: {groups: {a: [x, y]}}"),
        ("approvals: {groups: {a: [x]}}", ""),
        ("surfaces: {chat: {reach: account}}", "surfaces: {chat: {reach: tenant}}"),
        ("surfaces: {chat: {tools: [a]}}", "surfaces: {chat: {}}"),
        ("limits: [{calls: 1, per: run}]", ""),
        ("limits: [{calls: 1, per: run}]", "limits: [{calls: 2, per: run}]"),
        ("limits: [{worth: 1, per: all, within: 1d}]", "limits: [{worth: 1, per: all, within: 1h}]"),
        ("limits: [{calls: 1, per: run}]", "limits: [{calls: 1, per: run, then: approve}]"),
        (tool("kind: final"), tool("kind: undoable")),
        (tool("hold: 5m"), tool("route: hold")),
        (tool("route: refuse"), ""),
        ("", tool("route: run")),
        (tool("rollout: shadow"), tool("rollout: {stage: 5}")),
        (tool("tiers: [{route: approve, quorum: 2}]"), tool("route: approve")),
        ("", tool("fails_cleanly: ['no such *']")),
        (tool("fails_cleanly: ['no such *']"), tool("fails_cleanly: true")),
        (tool("bulk: 5"), tool("bulk: 6, tolerance: 5%")),
        ("tools: {'p*': {route: refuse}}", "tools: {'p*': {route: refuse}, pay: {route: run}}"),
        (when("args.a > 1"), tool("route: run")),
        (when("args.a > 1"), when("args.a > 5")),
        (when("args.a < 5"), when("args.a < 1")),
        (when("args.a > 1 || args.b"), when("args.b")),
        (when("args.b"), when("args.b && args.c")),
    ],
)
def test_each_way_round(strict, loose):
    assert (directions(strict, loose), directions(loose, strict)) == ({"loosened"}, {"tightened"})


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (when("args.a == 1"), when("args.a == 2")),
        (when("!(args.a > 1)"), when("!(args.a > 5)")),
        (when("args.b ? args.c : args.a > 1"), when("args.d || args.b ? args.c : args.a > 1")),
        (when('args.a == "x || y"'), when('args.a == "x"')),
        (tool("effect: {count: args.a}"), tool("effect: {count: args.b}")),
        ("rates: {EUR: 1}", "rates: {EUR: 2}"),
        ("tools: {'a*': {}, '*b': {}}", "tools: {'*b': {}, 'a*': {}}"),
    ],
)
def test_what_cannot_be_ordered_is_said_to_change(old, new):
    assert directions(old, new) == {"changed"}


def test_names_spacing_and_spelt_out_defaults_decide_nothing():
    assert directions(when("args.a>1"), "default: approve, " + when("args.a > 1")) == set()
    assert directions(when("args.b"), "policy: v2, " + when("args.b").replace("big", "large")) == {"neutral"}


CONDITIONS = ["args.a > 0", "args.a > 1", "args.a < 2", "args.b", "args.b && args.a > 0", "args.b || args.a > 1"]
routes = st.sampled_from(["run", "hold", "approve", "refuse"])
tier = st.fixed_dictionaries({"name": st.sampled_from("xyz"), "when": st.sampled_from(CONDITIONS), "route": routes})
tiers = st.builds(lambda first, last: [*first, {"route": last}], st.lists(tier, unique_by=lambda t: t["name"]), routes)


@given(tiers, tiers)
def test_a_call_that_gets_looser_is_never_reported_as_only_tightening(old, new):
    policies = [load_policy({"tools": {"pay": {"kind": "final", "tiers": given}}}) for given in (old, new)]
    if not {change.direction for change in changes(*policies)} & {"loosened", "changed"}:
        for arguments in ({"a": a, "b": b} for a in range(3) for b in (False, True)):
            was, now = (try_call(policy, "pay", arguments, effect=Effect(), run={}).route for policy in policies)
            assert ROUTES.index(now) >= ROUTES.index(was)
