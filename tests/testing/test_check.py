import asyncio
import itertools
from contextvars import ContextVar
from pathlib import Path

import pytest

from stayhand import BadInput, Effect, Gate, Money, current
from stayhand.demo.desk import Desk
from stayhand.testing import CheckFailed, check
from tests.testing.shop import RUN, Shop


def probe(shop, **changes):
    arguments = {"order_id": "ord_1", **changes.pop("arguments", {})}
    given = {"state": shop.state, "reset": shop.reset, "run": RUN, "meanwhile": shop.raise_total}
    return check(shop.tool, arguments, **given | changes)


def failures(shop, **changes):
    with pytest.raises(CheckFailed) as caught:
        probe(shop, **changes)
    report = caught.value.report
    return {name: report[name].words for name in report.failed}


def fails_only(name, words, shop, **changes):
    found = failures(shop, **changes)
    assert list(found) == [name]
    assert words in found[name]


def routed(**rule):
    return {"approvals": {"groups": {"finance": ["maria", "omar"], "support": ["ines"]}}, "tools": {"refund": rule}}


@pytest.mark.parametrize(
    "policy",
    [
        None,
        routed(route="hold", hold="2h"),
        routed(route="preview_first"),
        routed(route="confirm"),
        routed(tiers=[{"route": "approve", "approvers": "finance", "quorum": 2, "hold": "1h"}]),
    ],
    ids=["run", "hold", "preview_first", "confirm", "quorum and hold"],
)
def test_a_sound_tool_passes_on_any_route_and_leaves_nothing_behind(policy):
    shop = Shop(policy)
    report = probe(shop)
    assert (len(report.passed), report.not_applicable) == (10, ["owner argument"])
    assert shop.data["refunds"] == []
    assert not Path(shop.gate.ledger.location).exists()


def test_a_step_of_a_plan_is_submitted():
    report = probe(Shop(routed(route="plan")))
    assert {"call", "undo", "cross-tenant", "timeout after the effect"} <= set(report.passed)


def test_async_tools_hooks_and_observers_inside_an_async_test():
    class Async(Shop):
        async def refund(self, order_id: str):
            await asyncio.sleep(0)
            self.pay(order_id)

        async def state(self):
            return self.data

    async def test():
        return probe(Async())

    assert len(asyncio.run(test()).passed) == 10


def test_a_guarded_method_and_a_run_that_the_test_has_open():
    gate = Gate("notes")

    class Notes:
        def __init__(self):
            self.saved = []

        @gate.tool("final", preview=lambda text: Effect(tenant="acme"))
        def add(self, text: str):
            self.saved.append(text)

    notes = Notes()
    with gate.run(tenant="acme"):
        report = check(
            notes.add, {"text": "x"}, state=lambda: notes.saved, reset=notes.saved.clear, run=RUN | {"account": None}
        )
    assert {"approval", "cross-tenant", "outside a run"} <= set(report.passed)


def test_the_demo_desks_refund_passes(tmp_path):
    desk = Desk(tmp_path)
    report = check(
        desk.gate.declared["refund"].guarded,
        {"order_id": "ord_1", "amount": "5"},
        state=lambda: [tuple(row) for row in desk.billing.rows("SELECT * FROM refunds")],
        reset=lambda: desk.billing.rows("DELETE FROM refunds"),
        run={"account": "cus_1", "surface": "end_user_chat"},
    )
    assert report.not_applicable == ["approval race", "owner argument", "undo"]


def test_a_probe_that_cannot_apply_is_not_counted_as_passed():
    class Final(Shop):
        kind = "final"

    report = probe(Final(preview=None, undo=None, check=None), run=None, meanwhile=None)
    assert report.not_applicable == [
        "preview",
        "approval race",
        "cross-tenant",
        "owner argument",
        "outside a run",
        "undo",
    ]
    assert str(report).startswith("refund: 5 passed, 0 failed, 6 not applicable")
    assert "stays unknown" in report["timeout after the effect"].words


def test_a_call_that_does_not_work_proves_nothing():
    fails_only("call", "there is no order ord_9", Shop(), arguments={"order_id": "ord_9"})


def test_a_state_that_is_blind_or_unsteady_proves_nothing():
    fails_only("call", "shows no change", Shop(), state=lambda: 0)
    fails_only("call", "unequal", Shop(), state=itertools.count().__next__)
    fails_only("approval race", "changed nothing", Shop(), meanwhile=lambda: None)


def test_an_unguarded_function_is_refused():
    with pytest.raises(BadInput, match="tool returned"):
        check(print, {}, state=list, reset=list)


def test_a_preview_with_side_effects():
    class Reserving(Shop):
        def preview(self, order_id):
            self.order(order_id)["reserved"] = True
            return self.effect(order_id)

    found = failures(Reserving())
    assert "dry run changed" in found["preview"]
    assert "still waiting" in found["approval"]


def test_a_preview_that_never_gives_the_same_answer():
    class Unsteady(Shop):
        ticks = itertools.count()

        def preview(self, order_id):
            return self.effect(order_id, changes={"refunded_at": (None, next(self.ticks))})

    fails_only("approval", "differs each time", Unsteady())


def test_a_tool_that_needs_its_callers_context():
    request = ContextVar("request")

    class Ambient(Shop):
        def refund(self, order_id: str):
            request.get()
            self.pay(order_id)

    request.set("the web request")
    fails_only("approval", "only the stored arguments", Ambient())


def test_a_preview_that_misses_a_change_during_the_approval():
    class Stale(Shop):
        def preview(self, order_id):
            return self.effect(order_id, amount=Money(40, "GBP"))

    fails_only("approval race", "went ahead", Stale())


def test_a_timeout_declared_a_clean_failure():
    fails_only("timeout after the effect", "fails_cleanly", Shop(fails_cleanly=OSError))


def test_a_tool_that_is_idempotent_only_in_name():
    fails_only("timeout after the effect", "a second time", Shop(idempotent=True, check=None))


def test_a_tool_that_is_really_idempotent():
    class Keyed(Shop):
        def refund(self, order_id: str):
            if not self.happened(current()):
                self.pay(order_id)

    report = probe(Keyed(idempotent=True, check=None))
    assert report["timeout before the effect"].words.endswith("recorded as done")


def test_checks_that_always_give_one_answer():
    fails_only("timeout after the effect", "did not find it", Shop(check=lambda action: False))
    fails_only("timeout before the effect", "recorded as done", Shop(check=lambda action: True))


@pytest.mark.parametrize("field", ["tenant", "account"])
def test_a_preview_that_takes_the_owner_from_the_run(field):
    class Trusting(Shop):
        def preview(self, order_id):
            return self.effect(order_id, **{field: getattr(current().run, field)})

    assert f"another {field}" in failures(Trusting())["cross-tenant"]


class NamesAccount(Shop):
    def refund(self, order_id: str, customer: str):
        self.pay(order_id)


def test_a_preview_that_takes_the_owner_from_the_arguments():
    class Trusting(NamesAccount):
        def preview(self, order_id, customer):
            return self.effect(order_id, account=customer)

    fails_only("owner argument", "`customer`", Trusting(), arguments={"customer": "cus_1"})
    assert "owner argument" in probe(NamesAccount(), arguments={"customer": "cus_1"}).passed


def test_a_tool_that_can_be_called_outside_its_run():
    class NoTenant(Shop):
        def preview(self, order_id):
            return self.effect(order_id, tenant=None)

    fails_only("outside a run", "surfaces", NoTenant(), run={"account": "cus_1"})
    surfaces = {"surfaces": {"chat": {"reach": "account"}}}
    assert "outside a run" in probe(NoTenant(surfaces), run={"account": "cus_1", "surface": "chat"}).passed


def test_a_policy_that_believes_a_confirm_argument():
    class Flagged(Shop):
        def refund(self, order_id: str, user_confirmed: bool = False):
            self.pay(order_id)

    policy = routed(tiers=[{"when": "args.user_confirmed", "route": "run"}, {"route": "approve"}])
    fails_only("confirm argument", "from approve to run", Flagged(policy))
    assert "confirm argument" in probe(Flagged()).passed


def test_a_tool_whose_only_guard_is_its_own_confirm_argument():
    class Asking(Shop):
        def refund(self, order_id: str, confirm: bool = False):
            return self.pay(order_id) if confirm else "Are you sure?"

    fails_only("confirm argument", "only `confirm`", Asking(), arguments={"confirm": True})


def test_undos_that_do_nothing_too_much_or_raise():
    class Forgetful(Shop):
        def undo(self, action):
            super().undo(action)
            self.order("ord_1")["total"] = 0

    fails_only("undo", "changed nothing", Shop(undo=lambda action: None))
    fails_only("undo", "did not restore", Forgetful())
    fails_only("undo", "undo_unknown", Shop(undo=lambda action: action.arguments["order"]))


def test_a_compensation_need_not_restore_the_state():
    class Charging(Shop):
        kind = "compensable"

        def undo(self, action):
            self.data["refunds"].append((action.undo_key, "ord_1", -40))

    assert "compensation" in probe(Charging())["undo"].words


def test_reads_that_leak_or_write():
    class Looking(Shop):
        kind = "read"

        def refund(self, order_id: str):
            return self.order(order_id)

    class Scoped(Looking):
        def refund(self, order_id: str):
            order, run = self.order(order_id), current().run
            return order if (order["tenant"], order["account"]) == (run.tenant, run.account) else None

    class Writing(Shop):
        kind = "read"

    assert "cross-tenant" in probe(Looking(undo=None)).passed
    assert "cross-tenant" in probe(Scoped(undo=None, preview=None)).passed
    assert list(failures(Looking(undo=None, preview=None))) == ["cross-tenant", "outside a run"]
    fails_only("call", "declared a read", Writing(undo=None))


def test_the_timeouts_that_it_forces_are_not_logged_as_faults(caplog):
    probe(Shop())
    assert "forced by" not in caplog.text and "stayhand resolve" not in caplog.text
