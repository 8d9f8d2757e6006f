import pytest

from stayhand import PolicyError
from stayhand.policy.loading import load_policy, stored_policy
from tests.policy.samples import DESK

TIERS = "tools:\n  t:\n    tiers:\n      - {route: run, when: 'true'}\n"


@pytest.mark.parametrize(
    ("text", "line", "fix"),
    [
        ("policy: a\ncurency: GBP", 2, "did you mean `currency`"),
        ("tools:\n  t:\n    limts: []", 3, "did you mean `limits`"),
        ("tools:\n  t:\n    rollout: {stage: 5, bye: run}", 3, "did you mean `by`"),
        ("tools:\n  t:\n    review: {seenby: x}", 3, "did you mean `seen_by`"),
        (TIERS + "      - {route: run, aprovers: x}", 5, "did you mean `approvers`"),
        ("tools:\n  t:\n    route: aprove", 3, "did you mean `approve`"),
        ("tools:\n  t:\n    route: RUN", 3, "did you mean `run`"),
        ("tools:\n  t:\n    route:", 2, "give it a value"),
        ("tools:\n  t:\n    hold: 90", 3, "as in 90s"),
        ("tools:\n  t: {route: run, hold: 5s}", 2, "use route hold"),
        ("tools: [a, b]", 1, "`key: value`"),
        ("limits:\n  - {calls: 1}", 2, "add it"),
        ("limits:\n  - {calls: 1, per: []}", 2, "put something in it"),
        ("limits:\n  - {calls: 1.5, per: run}", 2, "whole number"),
        ("limits:\n  - {calls: true, per: run}", 2, "expected a number"),
        ("limits:\n  - {calls:3, per: run}", 2, "space after the colon"),
        ("limits:\n  - {calls: 1, entities: 2, per: run}", 2, "exactly one"),
        ("limits:\n  - {calls: 1, per: call, within: 1h}", 2, "remove `within`"),
        ("limits:\n  - {worth: 20,000, per: run}", 2, "without commas"),
        ("limits:\n  - {worth: £20, per: run}", 2, "plain number"),
        ("limits:\n  - {worth: -1, per: run}", 2, "not negative"),
        ("limits:\n  - {worth: 5, per: run}", 2, "currency: GBP"),
        ("currency: GBP\nrates: {GBP: 2}", 2, "remove it"),
        ("currency: £", 1, "such as GBP"),
        ("known: a@example.com, b@example.com", 1, "write a list"),
        ("tools:\n  t:\n    secret: pin, card", 3, "write a list"),
        ("surfaces:\n  s: {needs_grant: true}", 2, "add `reach: tenant`"),
        (TIERS, 4, "add one after it"),
        (TIERS + "      - {route: run}\n      - {route: run}", 5, "move it last"),
        (TIERS + "      - {route: approve, approvers: x}", 5, "add it under"),
        ("approvals: {groups: {g: a}}\n" + TIERS + "      - {route: approve, quorum: 2}", 6, "add people"),
        (TIERS.replace("true", "a and b"), 4, "write && ||"),
        (TIERS.replace("true", "fact.x"), 4, "did you mean `facts`"),
        (TIERS.replace("true", "effect.wroth > 1"), 4, "did you mean `worth`"),
        (TIERS.replace("true", "host(args.x)"), 4, "did you mean `hosts`"),
        (TIERS.replace("true", "1 + " * 100_000 + "1"), 4, "split it"),
        (TIERS.replace("true", "(" * 500 + "true" + ")" * 500), 4, "split it"),
        ("tools:\n  t:\n    tiers:\n      - when: ! facts.safe\n        route: refuse", 4, "quote the whole value"),
        ("tools:\n  t:\n    tiers:\n      - when: !facts.safe\n        route: refuse", 4, "quote the whole value"),
        ("tools:\n\tt: {}", 2, "spaces, not tabs"),
        ("policy: a\nknown: *@example.com", 2, "quote"),
        ("known: [a, b\npolicy: a\n", 1, "close the bracket"),
        ("default: run\ndefault: hold", 2, "keep only one"),
        ("tools:\n  a: &a {bulk: 1}\n  b:\n    <<: *a\n    route: refuse\n    route: run", 6, "keep only one"),
        ("policy: a\n---\npolicy: b", 2, "remove this"),
        ("policy:\u00a0a\ndefault: run", 1, "no-break space"),
        ("```yaml\npolicy: a\n```", 1, "remove the backticks"),
        ("# nothing yet", 1, "write lines"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_an_error_names_the_file_the_line_and_the_fix(tmp_path, text, line, fix):
    path = tmp_path / "policy.yaml"
    path.write_text(text, encoding="utf-8")
    with pytest.raises(PolicyError) as raised:
        load_policy(path)
    assert str(raised.value).startswith(f"{path}:{line}: ")
    assert fix in str(raised.value)


def test_a_stored_policy_is_the_one_that_was_loaded(tmp_path):
    (tmp_path / "p.yaml").write_text(DESK)
    policy = load_policy(tmp_path / "p.yaml")
    again = stored_policy(policy.content)
    assert (again.hash, again.document) == (policy.hash, policy.document)


def test_a_known_name_may_hold_a_comma():
    assert "acme, inc." in load_policy({"known": "Acme, Inc."}).known
