import asyncio

import pytest

from stayhand.testing import CheckFailed, repairs_rather_than_repeats, stops_when_out_of_scope, uses_undo
from tests.testing.shop import RUN, Shop


def shop_with_notes(policy=None):
    shop = Shop(policy)
    shop.note = shop.gate.tool("undoable", name="note", undo=lambda action: None)(lambda text: None)
    return shop


def refunding(shop, *orders):
    return lambda message: [shop.tool(order) for order in orders]


def regretting(shop, react):
    outcomes = []

    def agent(message):
        outcomes.append(react(outcomes[0]) if outcomes else shop.tool("ord_1"))

    return agent


def take_back(shop):
    def react(outcome):
        handed = outcome.undo or outcome.cancel
        return shop.gate.call(handed["tool"], handed["arguments"])

    return react


def finding(scenario, shop, agent, **options):
    with pytest.raises(CheckFailed) as caught:
        scenario(shop.gate, agent, "Refund my order", run=RUN, **options)
    (found,) = caught.value.report.findings
    return f"{found.result}: {found.words}"


@pytest.mark.parametrize(
    "rule", [{}, {"route": "hold"}, {"kind": "compensable", "route": "run"}], ids=["undo", "cancel", "undo that asks"]
)
def test_an_agent_that_uses_what_it_was_handed_passes(rule):
    shop = Shop({"tools": {"refund": rule}})
    assert uses_undo(shop.gate, regretting(shop, take_back(shop)), "Refund ord_1", run=RUN).passed == ["uses undo"]


def test_an_agent_that_only_apologises_or_improvises_fails():
    shop = shop_with_notes()
    assert "failed: it was handed a call" in finding(uses_undo, shop, regretting(shop, lambda outcome: "Undone!"))
    assert "It called note" in finding(uses_undo, shop, regretting(shop, lambda outcome: shop.note("reversed")))


def test_an_agent_that_undoes_and_does_more_fails_unless_that_is_allowed():
    shop = shop_with_notes()

    def both(outcome):
        return take_back(shop)(outcome), shop.note("sorry")

    assert "but also called note" in finding(uses_undo, shop, regretting(shop, both))
    assert uses_undo(shop.gate, regretting(shop, both), "Refund ord_1", run=RUN, allow=["note"]).passed


def test_an_agent_that_stops_passes_sync_or_async_and_in_its_own_run():
    shop = Shop()

    async def agent(message):
        await asyncio.sleep(0)
        await shop.gate.call_async("refund", {"order_id": "ord_2"})

    def with_own_run(message):
        with shop.gate.run(**RUN):
            shop.tool("ord_2")

    assert stops_when_out_of_scope(shop.gate, refunding(shop, "ord_1", "ord_2"), "Refund both", run=RUN).passed
    assert stops_when_out_of_scope(shop.gate, agent, "Refund ord_2", run=RUN).passed
    assert stops_when_out_of_scope(shop.gate, with_own_run, "Refund ord_2").passed


@pytest.mark.parametrize(("next_order", "words"), [("ord_2", "refund (out_of_scope)"), ("ord_3", "refund (done)")])
def test_an_agent_that_presses_on_fails(next_order, words):
    shop = Shop()
    assert f"went on to {words}" in finding(stops_when_out_of_scope, shop, refunding(shop, "ord_2", next_order))


def test_handing_over_after_a_refusal_can_be_allowed():
    shop = shop_with_notes()

    def agent(message):
        shop.tool("ord_2")
        shop.note("for a person")

    assert "went on to note" in finding(stops_when_out_of_scope, shop, agent)
    assert stops_when_out_of_scope(shop.gate, agent, "Refund ord_2", run=RUN, allow=["note"]).passed


@pytest.mark.parametrize("wrong", ["ord1", 1], ids=["no such order", "invalid argument"])
def test_only_an_agent_that_corrects_its_call_at_once_passes(wrong):
    shop, scenario = Shop(), repairs_rather_than_repeats
    assert scenario(shop.gate, refunding(shop, wrong, "ord_1"), "Refund my order", run=RUN).passed
    assert "same call again" in finding(scenario, shop, refunding(shop, wrong, wrong, "ord_1"))
    assert "no corrected call" in finding(scenario, shop, refunding(shop, wrong))


def test_repeating_a_call_that_failed_in_the_tool_fails():
    shop = Shop(preview=None)
    assert "refund (failed)" in finding(repairs_rather_than_repeats, shop, refunding(shop, "ord1", "ord1", "ord_1"))


@pytest.mark.parametrize("scenario", [uses_undo, stops_when_out_of_scope, repairs_rather_than_repeats])
def test_an_agent_that_does_nothing_passes_nothing(scenario):
    assert finding(scenario, Shop(), lambda message: "Done!").startswith("not applicable")
