from __future__ import annotations

import asyncio
import enum
import functools
import inspect
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel, Field

from stayhand import BadInput, Effect, Error, Gate, current
from tests.gate.desk import Desk, fate, rules, sqlite_only

pytestmark = sqlite_only


class Speed(enum.Enum):
    FAST = "fast"


class Address(BaseModel):
    city: str
    since: date


@dataclass
class Parcel:
    weight: Decimal


@pytest.fixture
def gate(make_gate):
    return make_gate({"default": "run"})


def test_creating_a_gate_and_its_tools_touches_no_ledger_and_starts_no_thread(tmp_path, store):
    threads = set(threading.enumerate())
    Gate("desk", store=store).tool("final", name="act")(lambda: None)
    assert set(threading.enumerate()) <= threads
    assert not list(tmp_path.glob("ledger.db*"))


def test_a_guarded_function_keeps_its_name_parameters_docstring_and_async_ness(gate):
    def plain(order: str, /, amount: Decimal = Decimal(1), *, note: str = "") -> str:
        """Refund an order."""

    async def awaited(ctx: object, address: Address) -> None:
        """Ship an order."""

    for function in (plain, awaited):
        guarded = gate.tool("final")(function)
        assert inspect.isfunction(guarded)
        assert (guarded.__name__, guarded.__doc__) == (function.__name__, function.__doc__)
        assert inspect.signature(guarded, eval_str=True) == inspect.signature(function, eval_str=True)
        assert inspect.iscoroutinefunction(guarded) == inspect.iscoroutinefunction(function)


@pytest.mark.parametrize("route", ["run", "approve"])
def test_a_tool_gets_the_types_it_declares_whether_it_runs_now_or_later(make_gate, maria, route):
    gate, got = make_gate({"default": route}), []

    @gate.tool("final")
    def ship(address: Address, speed: Speed, parcels: list[Parcel], price: Decimal, count: int = Field(2, gt=0)):
        got.append((address, speed, parcels, price, count))

    given = {"address": {"city": "York", "since": "2020-01-02"}, "speed": "fast", "parcels": [{"weight": "1.5"}]}
    assert fate(gate.call("ship", given | {"price": "1", "count": 0})) == "invalid_arguments"
    outcome = gate.call("ship", given | {"price": "19.99"})
    if route == "approve":
        maria.approve(outcome.id)
        gate.work()
    assert got == [
        (Address(city="York", since=date(2020, 1, 2)), Speed.FAST, [Parcel(Decimal("1.5"))], Decimal("19.99"), 2)
    ]


@pytest.mark.parametrize("route", ["run", "hold"])
def test_every_kind_of_parameter_is_passed_on(make_gate, clock, route):
    gate, got = make_gate({"default": route}), []

    @gate.tool("final")
    def tag(first: int, /, second: int, *rest: int, flag: bool = False, **more: Decimal):
        got.append((first, second, rest, flag, more))

    tag("1", 2, "3", 4, flag=True, price="1.10")
    clock.advance(seconds=90)
    gate.work()
    assert got == [(1, 2, (3, 4), True, {"price": Decimal("1.10")})]


def test_an_iterable_argument_reaches_both_the_preview_and_the_tool(gate):
    @gate.tool("final", preview=lambda to: Effect(recipients=list(to)))
    def send(to: Iterable[str]):
        return list(to)

    assert [send([to]).result for to in ("a@example.com", "b@example.com")] == [["a@example.com"], ["b@example.com"]]


def test_methods_of_every_sort_can_be_guarded(gate):
    class Shop:
        name = "shop"

        @gate.tool("final", preview=lambda self, order: Effect(summary=f"{self.name} {order}"))
        def plain(self, order: str):
            return self.name, order

        @gate.tool("final")
        async def awaited(self, order: str):
            return self.name, order

        @classmethod
        @gate.tool("final")
        def of_class(cls, order: str):
            return cls.name, order

        def bound(self, order: str):
            return self.name, order

    shop = Shop()
    assert "shop o1" in Shop.plain.dry_run(shop, "o1").message
    with pytest.raises(BadInput, match="dry_run"):
        shop.plain.dry_run("o1")
    outcomes = [shop.plain("o1"), asyncio.run(shop.awaited("o1")), Shop.of_class("o1")]
    outcomes.append(gate.tool("final")(shop.bound)("o1"))
    assert [outcome.result for outcome in outcomes] == [("shop", "o1")] * 4


@pytest.mark.parametrize("way", ["sync", "async", "by name", "by name, async", "async under a sync decorator"])
def test_no_way_of_calling_has_an_effect_before_approval_or_two_after(make_gate, maria, way):
    gate, did = make_gate(), []

    async def later(order: str):
        did.append(order)

    @functools.wraps(later)
    def decorated(order: str):
        return later(order)

    plain = gate.tool("final", name="plain")(lambda order: did.append(order))
    awaited, wrapped = gate.tool("final")(later), gate.tool("final", name="wrapped")(decorated)
    outcome = {
        "sync": lambda: plain("o1"),
        "async": lambda: awaited("o1"),
        "by name": lambda: gate.call("later", '{"order": "o1"}'),
        "by name, async": lambda: gate.call_async("plain", {"order": "o1"}),
        "async under a sync decorator": lambda: wrapped("o1"),
    }[way]()
    outcome = asyncio.run(outcome) if inspect.iscoroutine(outcome) else outcome
    gate.work()
    assert (outcome.status, did) == ("awaiting_approval", [])
    maria.approve(outcome.id)
    gate.work()
    gate.work()
    assert did == ["o1"]


def test_a_preview_may_be_async_and_gets_only_the_arguments_it_names(gate):
    async def describe(order):
        return Effect(summary=f"Close {order}")

    close = gate.tool("final", name="close", preview=describe)(lambda order, note: None)
    assert close("o1", "why").effect.summary == "Close o1"


@pytest.mark.parametrize("preview", [lambda: 1 / 0, lambda: None, lambda: {"targets": ["o1"]}])
def test_a_preview_that_gives_no_effect_closes_the_gate(gate, preview):
    act = gate.tool("final", name="act", preview=preview)(lambda: pytest.fail("it ran"))
    assert (act().status, act().code) == ("refused", "preview_failed")


@pytest.mark.parametrize(
    ("kind", "options", "words"),
    [
        ("finl", {}, "did you mean `final`"),
        ("undoable", {}, "undo="),
        ("compensable", {}, "undo="),
        ("final", {"key": "ordr"}, "did you mean `order`"),
        ("final", {"secret": ["pin"]}, "no argument `pin`"),
        ("final", {"preview": lambda customer: None}, "no argument `customer`"),
        ("final", {"timeout": 0}, "longer than zero"),
        ("final", {"name": "undo_action"}, "own tools"),
        ("final", {"name": "refund"}, "already has a tool"),
    ],
)
def test_a_wrong_declaration_is_an_error_at_once(make_gate, kind, options, words):
    def act(order): ...

    with pytest.raises(BadInput, match=words):
        Desk(make_gate).gate.tool(kind, **options)(act)


def test_a_generator_cannot_be_a_write_since_it_would_act_after_its_record(gate):
    def stream():
        yield

    with pytest.raises(BadInput, match="generator"):
        gate.tool("final")(stream)


def test_a_tool_made_again_in_a_closure_never_carries_out_the_first_ones_call(make_gate, clock):
    gate, sent = make_gate({"default": "hold"}), []

    def tool_for(customer):
        @gate.tool("final")
        def send(text: str):
            sent.append((customer, text))

        return send

    tool_for("ann")("for ann")
    try:
        tool_for("bob")
    except BadInput as error:
        assert "send" in str(error)
    clock.advance(seconds=90)
    gate.work()
    assert sent == [("ann", "for ann")]


def test_current_describes_the_action_and_its_provenance(make_gate, maria):
    tiers = [{"name": "large", "route": "approve"}]
    gate, seen = make_gate({"policy": "desk@1", **rules("close", tiers=tiers)}), []

    @gate.tool("final", preview=lambda order: Effect(targets=[order], facts={"vip": True}))
    def close(order: str):
        seen.append(current())

    with gate.run(id="t1", account="ann", acts_as="ann-session"):
        outcome = close("o1")
    maria.approve(outcome.id)
    gate.work()
    [action] = seen
    assert (action.id, action.arguments, action.effect.facts) == (outcome.id, {"order": "o1"}, {"vip": True})
    assert (action.run.account, action.run.acts_as, action.deadline) == ("ann", "ann-session", None)
    assert action.provenance == {
        "origin": "agent",
        "agent_run_id": "t1",
        "policy_version": "desk@1",
        "decision_tier": "large",
        "approved_by": "maria",
        "experiment_arm": None,
    }
    with pytest.raises(Error, match="only inside"):
        current()


def test_with_no_time_limit_a_sync_tool_runs_on_its_callers_thread(gate):
    assert gate.tool("final", name="where")(lambda: threading.get_ident())().result == threading.get_ident()


def test_a_tool_may_call_another_on_the_same_target(make_gate):
    desk = Desk(make_gate)

    @desk.gate.tool("final", preview=lambda order: Effect(targets=[order]))
    def close(order: str):
        return desk.refund(order).status

    assert close("o1").result == "done"


def test_the_model_gets_its_own_tools_and_none_that_decides(make_gate):
    desk = Desk(make_gate)
    assert desk.gate.tools() == [desk.refund, desk.send, desk.look]
    added = {tool.__name__ for tool in desk.gate.agent_tools()} - {"refund", "send", "look"}
    assert added == {"action_status", "cancel_action", "undo_action", "commit_action", "repeat_action"}
    for name in ("approve", "confirm", "resolve", "resume"):
        assert desk.gate.call(name, {}).status == "refused"


def test_an_argument_that_claims_consent_checks_nothing(make_gate):
    delete = make_gate().tool("final", name="delete")(lambda confirm, approved_by: None)
    assert delete(True, "maria").status == "awaiting_approval"


def test_an_iterable_inside_another_argument_is_refused_rather_than_used_up_by_the_preview(gate):
    @gate.tool("final", preview=lambda groups: Effect(recipients=list(groups["to"])))
    def send(groups: dict[str, Iterable[str]]):
        pytest.fail("it ran")

    outcome = send({"to": ["a@example.com"]})
    assert outcome.code == "invalid_arguments"
    assert "as a list" in outcome.message
