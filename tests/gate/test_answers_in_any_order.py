from itertools import permutations

from tests.gate.shop import Shop


def test_only_the_approved_one_of_three_runs_in_whatever_order_answers_and_workers_come(make_gate, maria):
    shop, approved = Shop(make_gate({"currency": "GBP", "tools": {"refund": {"route": "approve"}}})), []
    for turn, order in enumerate(permutations(["reject a", "approve b", "reject c", "work"])):
        with shop.gate.run(id=f"ticket-{turn}"):
            asked = {name: shop.refund(f"{name}{turn}") for name in "abc"}
        for verb, _, name in (step.partition(" ") for step in order):
            getattr(maria, verb)(asked[name].id) if name else shop.gate.work()
        assert [shop.worked(each).status for each in asked.values()] == ["rejected", "done", "rejected"]
        approved.append((f"b{turn}", 10))
    assert shop.paid == approved
