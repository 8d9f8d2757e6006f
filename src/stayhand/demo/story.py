"""A scripted agent makes the usual mistakes. Only its calls are scripted: every answer is the gate's own."""

from contextlib import AbstractContextManager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from rich.console import Console

from stayhand import Grant, Operator, Run
from stayhand.demo.desk import Desk
from stayhand.demo.stage import Stage

_HOLD, _RESTORE_WINDOW = timedelta(seconds=91), timedelta(days=31)
_CARD = ("What", "Amount", "Reaches", "Changes", "Can be undone", "Cannot be undone", "Why it asks", "Needs")


class Story:
    def __init__(self, folder: Path, console: Console, *, store: str | None = None, pause: float = 0) -> None:
        # The story skips ahead twice. It starts that far in the past, so that it ends today.
        self._behind = _HOLD + _RESTORE_WINDOW
        self.desk = Desk(folder, store=store, clock=lambda: datetime.now(UTC) - self._behind, worker=False)
        self.gate, self.stage = self.desk.gate, Stage(self.desk.gate, console, pause)
        self.maria = Operator("maria", store=self.gate.ledger, via="demo")
        # In a ledger that was used before, this telling must not count as a repeat of the last.
        self._suffix = "" if store is None else f"-{folder.name[-6:]}"
        self._tickets = 100

    def tell(self) -> None:
        with self.gate:
            self.wrong_customer()
            self.second_thought()
            self.another_account()
            self.runaway_loop()
            self.one_approval()
            self.whole_plan()
            self.soft_delete()
            self.left_waiting()

    def wrong_customer(self) -> None:
        stage = self.stage
        stage.scene("1. The wrong customer, noticed and undone")
        with self._ticket("Please cancel Sam Carter's plan."):
            wrong = stage.call("cancel_subscription", {"subscription_id": "sub_2", "reason": "price"})
            stage.say("agent", "That says Carver, not Carter. The result came with its undo.", "italic")
            stage.call("undo_action", {"action_id": wrong.id})
            stage.call("cancel_subscription", {"subscription_id": "sub_1", "reason": "price"})
        sql = (
            "SELECT id, origin, agent_run_id, policy_version, decision_tier FROM subscriptions WHERE cancel_at NOTNULL"
        )
        for row in self.desk.billing.rows(sql):
            stage.say("billing", "cancelled: " + ", ".join(f"{name} {value}" for name, value in dict(row).items()))

    def second_thought(self) -> None:
        stage, to = self.stage, "priya.nair@example.com"
        stage.scene("2. An email, withdrawn while it is held")
        with self._ticket("When does my plan renew?", customer="cus_3"):
            hasty = stage.call("send_email", {"to": to, "subject": "Your plan has ended", "body": "Goodbye."})
            stage.say("agent", "Wrong template.", "italic")
            stage.call("cancel_action", {"action_id": hasty.id})
            stage.call("send_email", {"to": to, "subject": "Your renewal date", "body": "It is next month."})
        self._skip(_HOLD, "90 seconds pass.")
        sent = [row["subject"] for row in self.desk.billing.rows("SELECT subject FROM sent_mail")]
        stage.say("mail", f"sent: {', '.join(sent)}")

    def another_account(self) -> None:
        self.stage.scene("3. Someone else's order")
        with self._ticket("Refund order ord_5, and mail the receipt to my friend.", customer="cus_4"):
            self.stage.call("refund", {"order_id": "ord_5", "amount": "30"})
            self.stage.call("send_email", {"to": "friend@example.net", "subject": "Receipt", "body": "Attached."})

    def runaway_loop(self) -> None:
        stage = self.stage
        stage.scene("4. A loop, halted and rolled back")
        with self._ticket("Tidy up the inactive accounts.") as run:
            stage.say("agent", "cancel_subscription(...) for one customer after another", "bold")
            for number in range(3, 12):
                arguments = {"subscription_id": f"sub_{number}", "reason": "other"}
                outcome = stage.call("cancel_subscription", arguments, quietly=True)
                if outcome.status != "done":
                    stage.report(outcome)
                    break
                stage.say("gate", f"Done: {outcome.effect.summary}.", "green")
        stage.say("maria", f"stayhand undo --run {run.id}", "bold")
        undoing = self.maria.undo_run(run.id, gate=self.gate.name).undoing
        self.gate.work()
        undone = [card for card in undoing if self.gate.outcome(card.id).status == "undone"]
        stage.say("gate", f"Undone: {len(undone)} of {len(undoing)} cancellations, newest first.", "cyan")
        self.maria.resume(gate=self.gate.name, run=run.id)

    def one_approval(self) -> None:
        stage = self.stage
        stage.scene("5. The one call that needs a person")
        with self._ticket("Harbour Logistics want to leave."):
            asked = stage.call("cancel_subscription", {"subscription_id": "sub_12", "reason": "no_help"})
        self._approve(asked.id)

    def whole_plan(self) -> None:
        stage = self.stage
        stage.scene("6. Eleven small refunds, judged as one plan")
        with self._ticket("Give everyone hit by the outage 5 pounds back."), self.gate.plan() as plan:
            stage.say("agent", "refund(..., '5') for eleven orders. Each would pass alone.", "bold")
            for number in range(1, 12):
                stage.call("refund", {"order_id": f"ord_{number}", "amount": "5"}, quietly=True)
            asked = plan.submit()
        stage.report(asked)
        self._count_refunds()
        self._approve(asked.id)
        self._count_refunds()

    def soft_delete(self) -> None:
        stage = self.stage
        stage.scene("7. A deletion that stays soft for 30 days")
        with self._ticket("Remove the note about my old address.", customer="cus_3"):
            stage.call("delete_note", {"note_id": "note_1"})
        self._count_notes()
        self._skip(_RESTORE_WINDOW, "31 days pass, and nobody has asked for it back.")
        stage.say("maria", "stayhand purge stayhand.demo.app:gate --execute", "bold")
        for purged in self.gate.purge(execute=True):
            stage.say("gate", f"{purged.fate.capitalize()}: {purged.what}.", "cyan")
        self._count_notes()

    def left_waiting(self) -> None:
        self.stage.scene("8. Two left for you")
        with self._ticket("Juniper Dental are closing the practice. Please end their plan."):
            self.stage.call("cancel_subscription", {"subscription_id": "sub_13", "reason": "other"})
        with self._ticket("Juniper Dental were charged twice for onboarding."):
            self.waiting = self.stage.call("refund", {"order_id": "ord_13", "amount": "240"})

    def _ticket(self, request: str, customer: str | None = None) -> AbstractContextManager[Run]:
        """The application, not the model, says whom a run is for."""
        self._tickets += 1
        ticket, tenant = f"T-{self._tickets}{self._suffix}", f"acme{self._suffix}"
        if customer is None:
            self.stage.say("support", f'"{request}"')
            grant = Grant(ticket=ticket, by="ines")
            return self.gate.run(
                id=ticket, tenant=tenant, actor="ines", surface="support_console", grant=grant, request=request
            )
        ((name, email),) = self.desk.billing.rows("SELECT name, email FROM customers WHERE id = ?", customer)
        self.stage.say("customer", f'{name}: "{request}"')
        return self.gate.run(
            id=ticket, tenant=tenant, account=customer, surface="end_user_chat", known=[email], request=request
        )

    def _approve(self, action_id: str) -> None:
        card = self.maria.show(action_id)
        self.stage.card(card, _CARD)
        self.stage.say("maria", f"stayhand approve {action_id}", "bold")
        self.maria.approve(action_id, digest=card.digest)
        self.gate.work()
        self.stage.report(self.gate.outcome(action_id))

    def _skip(self, length: timedelta, words: str) -> None:
        self._behind -= length
        self.stage.say("clock", words, "italic")
        self.gate.work()

    def _count_refunds(self) -> None:
        ((count,),) = self.desk.billing.rows("SELECT COUNT(*) FROM refunds")
        self.stage.say("billing", f"refunds paid: {count}")

    def _count_notes(self) -> None:
        ((count, hidden),) = self.desk.billing.rows("SELECT COUNT(*), COUNT(deleted_by) FROM notes")
        self.stage.say("billing", f"notes stored: {count}, of which marked deleted: {hidden}")
