"""The desk's guarded tools: for each, what it would do, what it does, and how to take it back."""

from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

from stayhand import ActionView, Effect, Gate, Money, NotDone, current
from stayhand.demo.billing import PROVENANCE, Billing
from stayhand.model.instants import Clock
from stayhand.policy.hosts import hosts
from stayhand.settings import Settings

POLICY = Path(__file__).with_name("policy.yaml")


class Desk:
    def __init__(
        self, folder: Path, *, store: str | None = None, clock: Clock | None = None, worker: bool = True
    ) -> None:
        self.billing = Billing(folder / "billing.db", datetime.now(UTC))
        no_settings = Settings.model_construct()  # or the user's real pagers and mail server would get demo news
        self.gate = gate = Gate(
            "demo", policy=POLICY, store=store or folder / "ledger.db", settings=no_settings, clock=clock, worker=worker
        )
        gate.found_at = "stayhand.demo.app:gate"
        gate.tool("undoable", preview=self._cancellation, undo=self._restore, check=self._cancelled, repeatable=False)(
            self.cancel_subscription
        )
        gate.tool("final", preview=self._refund_effect, check=self._refunded)(self.refund)
        gate.tool("final", preview=self._email_effect, check=self._sent)(self.send_email)
        gate.tool("undoable", preview=self._note_effect, undo=self._restore_note, purge=self._purge_note)(
            self.delete_note
        )

    def cancel_subscription(self, subscription_id: str, reason: str) -> None:
        """Cancel a subscription at the end of its period. `reason` is price, no_help, mistake or other."""
        action = current()
        self.billing.change(
            f"UPDATE subscriptions SET cancel_at = period_end, cancel_reason = ?, action_id = ?, "
            f"{' = ?, '.join(PROVENANCE)} = ? WHERE id = ? AND cancel_at IS NULL",
            *(reason, action.id, *(action.provenance[column] for column in PROVENANCE), subscription_id),
            otherwise="it is already cancelled",
        )

    def _cancellation(self, subscription_id: str, reason: str) -> Effect:
        row = self.billing.with_customer("subscriptions", subscription_id)
        return Effect(
            summary=f"Cancel the {row['term']} {row['plan']} plan of {row['name']}",
            targets=[row["id"]],
            account=row["customer_id"],
            amount=_pounds(row["pence"]),
            affected={"seats": row["seats"]},
            changes={"renews": ("no" if row["cancel_at"] else "yes", "no")},
            consequences=[("every seat loses access when the period ends", True)],
            effective_at=datetime.fromisoformat(row["period_end"]),
            facts={"term": row["term"], "legal_hold": bool(row["legal_hold"]), "disputed": bool(row["disputed"])},
            reason_code=reason,
            contact=row["email"],
        )

    def _restore(self, action: ActionView) -> None:
        self.billing.change(
            f"UPDATE subscriptions SET cancel_at = NULL, cancel_reason = NULL, action_id = NULL, "
            f"{' = NULL, '.join(PROVENANCE)} = NULL WHERE action_id = ?",
            action.id,
            otherwise="the subscription has changed since",
        )

    def _cancelled(self, action: ActionView) -> bool:
        return bool(self.billing.rows("SELECT 1 FROM subscriptions WHERE action_id = ?", action.id))

    def refund(self, order_id: str, amount: Decimal) -> None:
        """Refund part or all of an order, in pounds."""
        pence = amount * 100
        if pence != int(pence):
            raise NotDone("a refund must be a whole number of pence")
        self.billing.change(
            "INSERT INTO refunds SELECT ?1, id, ?2 FROM orders WHERE id = ?3 "
            "AND ?2 + (SELECT COALESCE(SUM(pence), 0) FROM refunds WHERE order_id = ?3) <= pence",
            *(current().key, int(pence), order_id),
            otherwise="that is more than is left of the order",
        )

    def _refund_effect(self, order_id: str, amount: Decimal) -> Effect:
        row = self.billing.with_customer("orders", order_id)
        summary = f"Refund {row['name']} for order {row['id']}"
        return Effect(summary=summary, targets=[row["id"]], account=row["customer_id"], amount=Money(amount, "GBP"))

    def _refunded(self, action: ActionView) -> bool:
        return bool(self.billing.rows("SELECT 1 FROM refunds WHERE key = ?", action.key))

    def send_email(self, to: str, subject: str, body: str) -> None:
        """Email the customer. In this demo, mail goes to a table."""
        self.billing.rows("INSERT INTO sent_mail VALUES (?, ?, ?, ?)", current().key, to, subject, body)

    def _email_effect(self, to: str, subject: str, body: str) -> Effect:
        return Effect(summary=f'Send "{subject}"', recipients=[to], links=hosts([subject, body]))

    def _sent(self, action: ActionView) -> bool:
        return bool(self.billing.rows("SELECT 1 FROM sent_mail WHERE key = ?", action.key))

    def delete_note(self, note_id: str) -> None:
        """Delete a note from a customer's record."""
        sql = "UPDATE notes SET deleted_by = ? WHERE id = ? AND deleted_by IS NULL"
        self.billing.change(sql, current().id, note_id, otherwise="it is already deleted")

    def _note_effect(self, note_id: str) -> Effect:
        row = self.billing.with_customer("notes", note_id)
        summary = f'Delete the note "{row["text"]}" on {row["name"]}'
        return Effect(summary=summary, targets=[row["id"]], account=row["customer_id"])

    def _restore_note(self, action: ActionView) -> None:
        sql = "UPDATE notes SET deleted_by = NULL WHERE deleted_by = ?"
        self.billing.change(sql, action.id, otherwise="the note has changed since")

    def _purge_note(self, action: ActionView) -> None:
        self.billing.change("DELETE FROM notes WHERE deleted_by = ?", action.id, otherwise="the note was restored")


def _pounds(pence: int) -> Money:
    return Money(Decimal(pence) / 100, "GBP")
