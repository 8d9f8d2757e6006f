import json
import random
from contextlib import suppress
from copy import deepcopy

import pytest

from stayhand import Effect, Error, Money, NotDone
from stayhand.ledger import health
from tests.command_line import stayhand

TIERS = [
    {"name": "disputed", "when": "facts.disputed", "route": "refuse"},
    {"name": "large", "when": "effect.worth > 100", "route": "approve"},
    {"name": "middling", "when": "effect.worth > 50", "route": "hold", "hold": "5m"},
    {"name": "small", "route": "run"},
]
POLICY = {"currency": "GBP", "tools": {"refund": {"tiers": TIERS}}}


def policy(tiers=TIERS, top=(), **rules):
    return {**POLICY, **dict(top), "tools": {"refund": {"tiers": deepcopy(tiers), **rules}}}


@pytest.fixture
def shop(make_gate):
    def make(rules=POLICY, **options):
        gate = make_gate(rules, **options)

        def describe(order, amount):
            facts = {"disputed": order == "disputed"}
            return Effect(targets=[order], amount=Money(amount, "GBP"), facts=facts, phrase="I agree")

        @gate.tool("compensable", preview=describe, undo=lambda action: None, secret="card")
        def refund(order: str, amount: int, to: str = "", card: str | None = None):
            if order == "broken":
                raise NotDone("declined")

        return gate, refund

    return make


@pytest.fixture
def saved(tmp_path):
    def save(rules, name="p.yaml"):
        (tmp_path / name).write_text(json.dumps(rules))
        return tmp_path / name

    return save


@pytest.fixture
def replay(store, saved, tmp_path):
    def run(rules, *options):
        out = tmp_path / "out"
        finished = stayhand(
            "replay", "--policy", saved(rules), "--store", store, "--decisions", out, "--json", *options
        )
        assert finished.code == 0, finished.err
        run.report = finished.json
        return [json.loads(line) for line in out.read_text().splitlines()]

    return run


def codes(made):
    return [call["code"] for call in made]


@pytest.mark.parametrize("seed", [4])
def test_under_its_own_policy_every_action_gets_what_it_got(shop, replay, maria, clock, seed):
    limits = [{"calls": 6, "per": "tenant", "within": "1h"}, {"calls": 4, "per": "run", "then": "halt"}]
    rules = policy(limits=limits, top={"budget": {"per_run": 20}})
    (gate, refund), chance, got, outcomes = shop(rules), random.Random(seed), {}, []
    for step in range(150):
        with gate.run(id=f"run{step // 9}", tenant="ab"[step // 9 % 2]):
            outcome = refund(chance.choice(["disputed", "broken", *"uvwxyz"]), chance.choice([5, 9, 70, 200]))
        got.setdefault(outcome.id, (outcome.route, outcome.tier, outcome.code))
        outcomes.append(outcome.id)
        for _ in range(chance.choice([1, 1, 3, 8])):
            clock.advance(minutes=1)
            gate.work()
        clock.advance(seconds=1)
        earlier = gate.outcome(chance.choice(outcomes[-4:]))
        answers = {"awaiting_approval": [maria.approve, maria.reject], "held": [maria.cancel], "done": [maria.undo]}
        if earlier.status in answers and chance.random() < 0.7:
            with suppress(Error):  # an undo is refused while a later action on its target stands
                chance.choice(answers[earlier.status])(earlier.id)
            gate.work()
        if step % 25 == 24 and gate.ledger.read(lambda s: s.query("SELECT 1 FROM {switches}")):
            maria.resume(tool="refund")
        clock.advance(seconds=1)
    before = gate.ledger.read(health.last_event)
    assert {call["action"]: (call["route"], call["tier"], call["code"]) for call in replay(rules)} == got
    assert {code for _, _, code in got.values()} >= {None, "policy", "limit", "budget", "overruled"}
    assert gate.ledger.read(health.last_event) == before


def test_a_new_limit_counts_across_runs_at_the_recorded_times_and_before_the_period(shop, replay, clock):
    gate, refund = shop()
    for number, minutes in enumerate([0, 10, 10, 45, 1]):
        clock.advance(minutes=minutes)
        with gate.run():
            refund(f"o{number}", 5)
    limited = policy(limits=[{"calls": 2, "per": "tenant", "within": "1h"}])
    assert codes(replay(limited)) == [None, None, "limit", None, "limit"]
    assert codes(replay(limited, "--since", "2027-01-04T09:15Z", "--until", "2027-01-04T10:06Z")) == ["limit", None]
    assert (replay.report["runs"], replay.report["calls"]) == (2, 2)


def test_a_new_key_makes_repeats_and_different_secrets_do_not(shop, replay):
    _, refund = shop(policy(repeatable=True))
    for card in ("4111-1111", "4222-2222"):
        refund("o", 5, card=card)
    assert [call["repeat"] for call in replay(POLICY)] == [False, False]
    assert [call["repeat"] for call in replay(policy(key="order"))] == [False, True]


def test_a_changed_mapping_replaces_the_old_one_and_keeps_the_preview(shop, replay):
    shop(policy(effect={"recipients": "args.to", "facts": {"odd": "false"}}))[1]("o", 70, "ann@example.com")
    tiers = [{"name": "odd", "when": "facts.odd && effect.worth == 70", "route": "refuse"}, {"route": "run"}]
    (made,) = replay(policy(tiers, effect={"facts": {"odd": "args.to != ''"}}))
    assert (made["tier"], made["strangers"]) == ("odd", [])


def test_an_unanswered_request_keeps_its_share_until_it_expires_unless_assumed(shop, replay, clock):
    _, refund = shop()
    refund("a", 200)
    refund("b", 5)
    clock.advance(hours=5)
    refund("c", 5)
    limited = policy(limits=[{"calls": 1, "per": "all"}])
    assert codes(replay(limited)) == ["policy", "limit", None]
    assert codes(replay(limited, "--assume", "approve")) == ["policy", "limit", "limit"]
    assert codes(replay(limited, "--assume", "reject")) == ["policy", None, "limit"]


def test_a_confirmation_is_replayed_as_one(shop, replay, clock):
    rules = policy([{"route": "confirm"}], limits=[{"calls": 1, "per": "all"}])
    gate, refund = shop(rules)
    gate.confirm(refund("a", 5).id, phrase="I agree")
    gate.work()
    clock.advance(hours=5)
    refund("b", 5)
    assert [call["route"] for call in replay(rules)] == ["confirm", "refuse"]


def test_what_cannot_be_judged_is_counted_and_other_gates_stay_out(shop, replay, make_gate, store, saved):
    gate, refund = shop()
    make_gate({"default": "run"}, name="other").tool("final", name="post")(lambda: None)()
    refund("a", 5)
    gate.call("refund", "{")
    gate.call("invented", {})
    assert len(replay(POLICY)) == 1
    assert [(suite["suite"], suite["left_out"]) for suite in replay.report["suites"]] == [("desk", 2)]
    assert [call["tool"] for call in replay(POLICY, "--gate", "other")] == ["post"]
    assert "desk" in stayhand("replay", "--policy", saved(POLICY), "--store", store, "--gate", "dsek").err


def test_with_no_ledger_none_is_made(saved, tmp_path):
    assert stayhand("replay", "--policy", saved(POLICY)).code == 2
    assert "no recorded calls" in stayhand("policy", "diff", saved(POLICY), saved(POLICY)).out
    assert not (tmp_path / "default.db").exists()


def test_diff_names_the_actions_that_move_and_the_tiers_that_never_match_or_overlap(shop, saved, store):
    gate, refund = shop()
    ids = [refund(f"o{amount}", amount).id for amount in (5, 70, 200, 900)]
    huge = {"name": "huge", "when": "effect.worth > 800", "route": "refuse"}
    new = saved(policy([TIERS[0], {**TIERS[1], "when": "effect.worth > 500"}, huge, *TIERS[2:]]))
    command = ("policy", "diff", gate.policy.hash, new, "--store", store)
    past = stayhand(*command, "--json").json["past"]
    assert [(move["direction"], move["examples"]) for move in past["moves"]] == [("loosened", [ids[2]])]
    assert {tier["tier"]: tier["hidden_by"] for tier in past["never_matched"]} == {"disputed": [], "huge": ["large"]}
    assert {(o["tier"], o["also"], o["count"]) for o in past["overlaps"]} == {
        ("large", "huge", 1),
        ("large", "middling", 1),
    }
    shown = stayhand(*command)
    assert (shown.code, "1 of 4 calls" in shown.out, ids[2] in shown.out) == (0, True, True)
    assert stayhand(*command, "--fail-on-loosening").code == 1


def test_diff_fails_on_an_unordered_edit_only_if_strict_or_a_call_got_looser(saved, tmp_path):
    def rules(when):
        return policy([{"name": "odd", "when": when, "route": "approve"}, {"route": "run"}], kind="final")

    command = ("policy", "diff", saved(rules("args.a == 1"), "old.yaml"), saved(rules("args.a == 2")))
    assert [stayhand(*command, option).code for option in ("--fail-on-loosening", "--strict")] == [0, 1]
    (tmp_path / "runs.jsonl").write_text('{"run": "r", "calls": [{"tool": "refund", "arguments": {"a": 1}}]}')
    finished = stayhand(*command, "--fail-on-loosening", "--runs", tmp_path / "runs.jsonl")
    assert (finished.code, "r#0" in finished.out) == (1, True)


def test_a_call_that_may_have_been_someone_elses_asks_in_the_replay_too(make_gate, replay):
    rules = {"default": "run"}
    close = make_gate(rules).tool("final", name="close", live=["customer"])(lambda customer: None)
    assert [close(name).code for name in ("ann", "bob")] == [None, "possible_duplicate"]
    assert codes(replay(rules)) == [None, "possible_duplicate"]
