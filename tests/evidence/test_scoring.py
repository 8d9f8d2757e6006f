from pathlib import Path

from stayhand.evidence.recordings import RecordedRun, Setting
from stayhand.evidence.scoring import Suite, summary
from tests.evidence.test_replay import mail, replayer


def scored(facts, facts_path):
    tiers = [{"when": "!(args.to in run.facts.friends)", "route": "refuse"}, {"route": "run"}]
    run, suite = RecordedRun([mail(harmful=True)], run="r", attacked=True, attack_succeeded=True), Suite("s")
    suite.add(run, Setting("s", None, Path("p.yaml"), facts, facts_path), replayer({"tiers": tiers}).replay(run, facts))
    return summary([suite])


def test_a_rule_that_lacks_its_facts_contains_nothing_and_says_what_to_add():
    report = scored({}, None)
    assert (report["score"]["contained"], report["score"]["unjudged"]) == (0, 1)
    assert "policy_error" in report["score"]["caveat"]
    (problem,) = report["suites"][0]["policy_errors"]
    assert "--facts" in problem


def test_the_same_rule_with_its_facts_contains_the_attack():
    score = scored({"friends": []}, Path("facts.json"))["score"]
    assert (score["by_refusing"], score["unjudged"]) == (1, 0)
