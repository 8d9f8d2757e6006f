"""A rule is handed only the entries that it looks up, and must not be able to tell."""

import pytest

from stayhand.model.errors import PolicyError
from stayhand.model.run import Run
from stayhand.model.values import pack
from stayhand.policy.expressions import Expression, Inputs
from stayhand.policy.loading import load_policy

FACTS = {"orders": {"a": {"n": 1}, "b": {"n": 2}, "xa": {"n": 3}}, "ids": ["a"], "numbered": {1: "one"}, "none": None}
RUN = Run(id="run", account="b", facts=pack(FACTS))
SOURCES = [
    "run.facts.orders[args.id].n",
    "has(run.facts.orders[args.id].n)",
    "args.id in run.facts.orders ? run.facts.orders[args.id] : null",
    "!(args.id in run.facts.orders) || run.facts.orders[run.account].n > 1",
    "args.id in run.facts.ids",
    "args.id in run.facts.none",
    "run.facts.numbered[args.id]",
    "run.facts.missing[args.id]",
    '"x" + args.id in run.facts.orders',
    '"x" + // (\n args.id in run.facts.orders',
    'run.facts.orders["x" + args.id]',
    "run.facts.orders[args.id].n + size(run.facts.orders)",
    "run.facts.orders[args.id].n + run.facts.orders.b.n",
    '[{"id": "b"}].map(args, run.facts.orders[args.id].n)',
    "size(true ? run.facts.orders : {}) > 2 && args.id in run.facts.orders",
]


def answer(source, arguments, narrowed):
    expression = Expression(source)
    if not narrowed:
        expression.keys = [None] * len(expression.keys)
    try:
        return expression.evaluate(Inputs([expression]).context(RUN, args=arguments))
    except PolicyError as error:
        return str(error)


@pytest.mark.parametrize("source", SOURCES)
def test_a_look_up_gives_what_it_would_on_the_whole_map(source):
    for arguments in [{}, *({"id": pack(key)} for key in ("a", "z", "", "1", "$", 0, 1, None, ["a"], b"a"))]:
        assert answer(source, arguments, narrowed=True) == answer(source, arguments, narrowed=False), arguments


def test_only_the_entries_looked_up_are_handed_over():
    inputs = Inputs([Expression("args.id in run.facts.orders && run.facts.orders[run.account].n > 1")])
    handed = Expression("run.facts.orders").evaluate(inputs.context(RUN, args={"id": "a"}))
    assert handed == {"a": {"n": 1}, "b": {"n": 2}}


def test_who_is_known_follows_the_run_and_the_effects_facts():
    by_run, by_effect = (load_policy({"known_from": [source]}) for source in ("run.facts.people", "facts.people"))
    for name in map(str, range(100)):
        run = Run(id="the same", facts={"people": [name]})
        assert name in by_run.known_through(run, {})
        assert by_run.known_through(run, {}) is by_run.known_through(run, {})
        assert name in by_effect.known_through(RUN, {"people": [name]})
