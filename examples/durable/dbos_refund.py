"""A guarded tool inside a DBOS step: python dbos_refund.py TICKET ORDER POUNDS"""

import sys

from dbos import DBOS, SetWorkflowID
from payments import STILL_OPEN, gate

from stayhand import Outcome

# By default a step is given up after three seconds of errors. The workflow would fail, and its action go on without it.
PATIENT = {"retries_allowed": True, "max_attempts": 3000, "max_interval_seconds": 30}


@DBOS.step(**PATIENT)
def refund_step(order_id: str, pounds: int) -> dict:
    # Both ids are the same in a retry and after a recovery, so the gate answers with the first attempt's outcome.
    with gate.run(id=DBOS.workflow_id):
        outcome = gate.call("refund", {"order_id": order_id, "pounds": pounds}, call_id=f"step-{DBOS.step_id}")
    if outcome.code == "ledger_unavailable":
        raise ConnectionError(outcome.message)  # so that DBOS tries again
    return outcome.to_dict()


@DBOS.step(**PATIENT)
def outcome_step(action_id: str) -> dict:
    outcome = gate.outcome(action_id)
    while outcome.superseded_by:  # it was edited, or its record changed
        outcome = gate.outcome(outcome.superseded_by)
    return outcome.to_dict()


@DBOS.workflow()
def refund_workflow(order_id: str, pounds: int) -> dict:
    outcome = refund_step(order_id, pounds)
    while outcome["status"] in STILL_OPEN:
        DBOS.recv("settled", timeout_seconds=60)
        outcome = outcome_step(outcome["id"])
    return outcome


@gate.on_settled
def wake(outcome: Outcome) -> None:
    DBOS.send(outcome.run_id, outcome.id, "settled")


def main(ticket: str, order_id: str, pounds: str) -> None:
    DBOS(config={"name": "refunds", "system_database_url": "sqlite:///dbos.sqlite", "enable_otlp": False})
    DBOS.launch()  # recovers the workflows that a dead process left
    gate.start()  # a recovered workflow may only wait, and make no call that would start the worker
    with gate, SetWorkflowID(ticket):
        print(DBOS.start_workflow(refund_workflow, order_id, int(pounds)).get_result()["status"])
    DBOS.destroy()


if __name__ == "__main__":
    main(*sys.argv[1:])
