import pytest

from stayhand import Effect, PolicyError
from stayhand.gate.gate import SimulatedGate


def call(when, facts):
    tiers = [{"when": when, "route": "approve"}, {"route": "run"}]
    with SimulatedGate("g", policy={"currency": "GBP", "tools": {"t": {"tiers": tiers}}}) as gate:
        return gate.tool("final", name="t", preview=lambda: Effect(facts=facts))(lambda n: n)(2)


@pytest.mark.parametrize(
    ("when", "facts"),
    [
        ("facts.x", {}),
        ("!facts.x", {}),
        ("facts.x == true", {}),
        ("facts.x == true", {"x": None}),
        ("facts.x == true", {"x": 1}),
        ("args.n > 1 && effect.facts.x!=false", {"x": "false"}),
        ("(facts['x'].y == false)", {"x": {"y": 0}}),
        ("true == (facts.x)", {"x": None}),
        ("facts.x != (true)", {"x": 1}),
        ("facts.x.exists(item, item.frozen == true)", {"x": [{"frozen": 1}]}),
        ("// it's frozen\nfacts.x == true // isn't it", {"x": 1}),
        ("args.n == true", {}),
        ("r'\\' != '' && facts.x == true && '' == ''", {"x": 1}),
        ("facts.x || false", {}),
        ("facts.x", {"x": None}),
        ("!facts.x", {"x": None}),
        ("facts.x > 1", {"x": None}),
        ("facts.x", {"x": 0}),
        ("facts.x", {"x": "false"}),
        ("facts.x > 1", {"x": "5"}),
        ("effect.worth > 1", {}),
        ("args.other > 1", {}),
        ("run.actor.startsWith('a')", {}),
        ("1 / facts.x > 1", {"x": 0}),
        pytest.param("facts" + ".x" * 1900, {}, id="long path"),
    ],
)
def test_a_condition_that_cannot_be_judged_refuses(when, facts):
    outcome = call(when, facts)
    assert (outcome.status, outcome.code) == ("refused", "policy_error")


@pytest.mark.parametrize(
    ("when", "facts", "route"),
    [
        ("has(facts.x) && facts.x", {}, "run"),
        ("has(facts.x) && facts.x", {"x": True}, "approve"),
        ("!facts.x != true", {"x": True}, "approve"),
        ("facts.x != null && facts.x == true", {"x": None}, "run"),
        ("'a' in facts.x == true", {"x": ["a"]}, "approve"),
        ("facts.x == '(facts.x == true'", {"x": "(facts.x == true"}, "approve"),
        ("size(facts.x.filter(item, item == false)) == 0", {"x": [False]}, "run"),
        ("facts.x.all(item, item == true) == true", {"x": [False]}, "run"),
        ("(args.n > 5 ? 1 : size([false])) == 1", {}, "approve"),
        ("facts.x == (false || true)", {"x": True}, "approve"),
        ("facts.x.matches(r'a == true')", {"x": "a == true"}, "approve"),
        ("args.n > 1.5", {}, "approve"),
        ("args['n'] > 2", {}, "run"),
        ("facts.x.exists(item, lower(item) == 'a')", {"x": ["A"]}, "approve"),
        ("sum(facts.x) > 2", {"x": [1, 2]}, "approve"),
    ],
)
def test_a_condition_decides(when, facts, route):
    assert call(when, facts).route == route


@pytest.mark.parametrize("fact", [True, False])
@pytest.mark.parametrize("literal", [True, False])
@pytest.mark.parametrize("sign", ["==", "!="])
@pytest.mark.parametrize("form", ["facts.x {sign} {literal}", "{literal}{sign}facts.x"])
def test_a_truth_is_compared_with_true_or_false_as_usual(form, sign, literal, fact):
    holds = (fact == literal) == (sign == "==")
    when = form.format(sign=sign, literal=str(literal).lower())
    assert call(when, {"x": fact}).route == ("approve" if holds else "run")


@pytest.mark.parametrize(("when", "words"), [("facts.x == tru", "did you mean `true`"), ("  ", "empty")])
def test_a_slip_in_a_condition_is_named(when, words):
    with pytest.raises(PolicyError, match=words):
        call(when, {})


@pytest.mark.parametrize(("when", "hinted"), [("facts.x == true", False), ("facts.x * 2 > 1.0", True)])
def test_only_arithmetic_that_fails_gets_advice_on_arithmetic(when, hinted):
    assert ("arithmetic" in " ".join(call(when, {"x": 1.5}).why)) == hinted
