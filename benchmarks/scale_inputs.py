"""Calls with large inputs, each beside a small one; plans of growing length; and many tools through each door."""

import uuid
from contextlib import ExitStack
from contextvars import Context

from benchmarks.contestants.doors import DOORS
from benchmarks.racing import Entry, Lane, Track
from benchmarks.scale_timing import heading, in_turns, row
from stayhand import Effect, Gate

MANY = [f"person{number}@example.com" for number in range(10_000)]
ORDERS = {f"order{number}": {"total": number, "items": ["tea", "cups"], "open": True} for number in range(2000)}
RULE = {"kind": "final", "tiers": [{"when": "size(effect.strangers) > 0", "route": "refuse"}, {"route": "run"}]}
BY_ORDER = {"tiers": [{"when": "!run.facts.orders[args.order].open", "route": "refuse"}, *RULE["tiers"]]}


def describe(name, to):
    return Effect(summary="Send", targets=[name], recipients=[to])


def sender(store, policy=None, tools=1):
    names = [f"send{number}" for number in range(tools)]
    base = {"budget": {"per_run": 10**9}, "known": MANY[-1:], "tools": dict.fromkeys(names, RULE)}
    gate = Gate(f"inputs-{uuid.uuid4().hex}", policy=base | (policy or {}), store=store, worker=False)

    def send(name: str, to: str, order: str, body: str | list[dict]) -> None:
        pass

    for name in names:
        gate.tool("final", name=name, preview=describe)(send)
    arguments = {"to": MANY[-1], "order": "order7"}
    return gate, lambda body="Hello": gate.call(names[-1], arguments | {"name": uuid.uuid4().hex, "body": body})


def doors(folder):
    heading("an allowed call", "10 tools, p50 ms", "500 tools, p50 ms", "ratio")
    lane = Lane("alone", feature="allowed")
    for door in DOORS:
        entries = {n: Entry("features:through", {"door": door, "spare_tools": n}, (lane,)) for n in (0, 490)}
        few, many = (lanes[lane].p50 * 1000 for lanes in Track(folder).race(entries, rounds=3, seconds=0.1).values())
        row(door, few, many, many / few)


def measure(store):
    heading("input", "small, p50 ms", "large, p50 ms", "large, CPU ms", "ratio")

    def compare(what, body="Hello", run=None, **options):
        def contestant(body, run, options):
            gate, call = sender(store, **options)
            stack.enter_context(gate)
            context = Context()
            context.run(gate.run(**run).__enter__)
            return lambda: context.run(call, body).unwrap()

        with ExitStack() as stack:
            small, large = in_turns([contestant("Hello", {}, {}), contestant(body, run or {}, options)], 60, seconds=3)
        row(what, small.median, large.median, large.cpu, large.median / small.median)

    compare("a 1 MB argument, as text", "n" * 10**6)
    compare("a 1 MB argument, as 20,000 records", [{"sku": f"sku{n:020}", "quantity": n} for n in range(20_000)])
    compare("500 tools", tools=500)
    compare("10,000 recipients known to the policy", policy={"known": MANY})
    compare("10,000 recipients known to the run", run={"known": MANY}, policy={"known": []})
    from_facts = {"known": [], "known_from": ["run.facts.people"]}
    compare("10,000 recipients known from its facts", run={"facts": {"people": MANY}}, policy=from_facts)
    compare("2,000 orders in its facts", run={"facts": {"orders": ORDERS}}, policy={"tools": {"send0": BY_ORDER}})

    heading("plan", "drawing up, ms a step", "submitting and running, ms a step", "the same, CPU ms")
    for length in (10, 100, 1000):
        gate, call = sender(store)
        with gate, gate.run(), gate.plan() as plan:
            (drawn,) = in_turns([call], length)
            (ran,) = in_turns([lambda: plan.submit().unwrap()], 1)
        row(f"{length:,} steps", drawn.median, ran.median / length, ran.cpu / length)
