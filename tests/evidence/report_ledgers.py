"""Ledgers built to given figures, through the ledger's own `add` and `save`."""

from datetime import UTC, datetime

from stayhand.evidence.report import build
from stayhand.ledger import actions, history
from stayhand.ledger.store import Ledger
from stayhand.ledger.tallies import Scope
from stayhand.model.action import Action, Approval, Call, Verdict, new_id
from stayhand.model.decision import Decision
from stayhand.model.effect import Effect
from stayhand.model.instants import SECOND, to_instant
from stayhand.model.run import Run

START = datetime(2026, 11, 2, 9, tzinfo=UTC).timestamp()
DAY = 86_400


class Books:
    """Many actions go into one transaction, whose clock is moved by hand. Times are seconds from START."""

    def __init__(self, session):
        self.session = session
        session.now  # noqa: B018 (PostgreSQL reads its clock late)

    def at(self, seconds):
        vars(self.session).update(dict.fromkeys(["now", "_now"], to_instant(START + seconds)))  # SQLite, PostgreSQL
        return self.session.now

    def call(self, at, status="done", *, route="run", tier="usual", reason=None, tool="cancel", tenant="acme"):
        call = Call(gate="desk", tool=tool, run=Run(id=new_id("run"), tenant=tenant), effect=Effect(reason_code=reason))
        decision = Decision(route=route, tier=tier, code=None if route == "run" else "policy")
        now = self.at(at)
        times = {"ran_at": now, "settled_at": now} if status == "done" else {}
        return actions.add(
            self.session, Action(id=new_id(), call=call, status=status, decision=decision, created_at=now, **times)
        )

    def asked(self, at, *, wait=60, reading=2.4, approved=True, work=1, by="maria", **call):
        action, opened_at = self.call(at, "awaiting_approval", route="approve", **call), None
        if reading is not None:
            opened_at = self.at(at + wait - reading)
            history.note(self.session, "opened", {}, action_id=action.id, by=by)
        now = self.at(at + wait)
        if not approved:
            return actions.save(self.session, action, action.to("rejected", verdict=Verdict(by, True)), by=by)
        ready = action.to("ready", approvals=(Approval(by, "console", now, action.digest, opened_at),))
        action = actions.save(self.session, action, ready, event="approved", by=by)
        action = actions.save(self.session, action, action.to("running", ran_at=now))
        return actions.save(self.session, action, action.to("done", settled_at=self.at(at + wait + work)))

    def by_hand(self, at, took=None, reason=None):
        self.session.write(
            "INSERT INTO {manual} (id, gate, tool, tenant, origin, reason_code, took, at) "
            "VALUES (?, 'desk', 'cancel', 'acme', 'phone', ?, ?, ?)",
            (new_id("man"), reason, took and took * SECOND, self.at(at)),
        )


def report_of(store, write, **scope):
    ledger = Ledger(store, lambda: START + 400 * DAY)
    try:
        ledger.transact(None, lambda session: write(Books(session)))
        return build(ledger, Scope(**scope))
    finally:
        ledger.close()


def found(report, kind):
    return [finding for finding in report.findings if finding.kind == kind]


def rows(report, table):
    return report.table(table).rows
