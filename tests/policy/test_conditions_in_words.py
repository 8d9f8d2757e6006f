import pytest

from stayhand.policy.conditions_in_words import in_words, subjects


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ("effect.worth > 100", "the amount is over 100 GBP"),
        ("effect.amount<=2.5", "the amount is at most 2.5"),
        ("facts.term == 'annual' ||\n effect.count >= 3", 'the term is "annual", or the number of items is at least 3'),
        ("facts.legal_hold", '"legal hold" applies'),
        ("!facts.paid && (facts.a || facts.b)", '"paid" does not apply and ("a" applies, or "b" applies)'),
        ("size(effect.strangers) > 0", "it goes to or links to a stranger"),
        ("size(args.bags) != facts.booking.bags", "the size of the agent's bags is not the booking bags"),
        ("args.force", "the agent's force is true"),
        ("!has(facts.order)", "the order is not known"),
        ("!(args.payee in run.facts.payees)", "it is not so that (the agent's payee is among the run's payees)"),
        ('facts.state in ["a && b", "c"]', 'the state is among "a && b", "c"'),
        ('!args.url.startsWith("https:")', 'it is not so that (the agent\'s url starts with "https:")'),
    ],
)
def test_everyday_conditions(condition, words):
    assert in_words(condition, "GBP") == words


@pytest.mark.parametrize(
    "condition",
    [
        "effect.worth * 2.0 > 100",
        "effect.worth > 100 - facts.credit",
        "effect.worth > 1e3",
        "!facts.paid == facts.sent",
        "facts.a ? facts.b : facts.c",
        "facts.items.exists(item, item.sent)",
        'facts.name == "a\\"b"',
        'facts.name == r"a"',
        "facts.orders[args.id].paid",
        "facts.a // && facts.b",
        "true",
    ],
)
def test_no_part_of_a_harder_one_is_passed_off_as_the_whole(condition):
    assert in_words(condition) is None


def test_a_harder_one_still_says_what_it_looks_at():
    condition = 'args.item_ids.exists(id, id in facts.order.items && id != "run.id") || size(args.item_ids) > 9'
    assert subjects(condition) == "the agent's item ids, the order items"
