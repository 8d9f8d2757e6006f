"""What the examples share: the demo's support desk, and a refund large enough to need the finance team.

Run one from the top of the checkout, as in `python -m examples.frameworks.with_langchain`. Set EXAMPLE_MODEL to a
model's name, as that framework spells it, to use a real one instead of the script.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stayhand import Operator
from stayhand.demo.desk import Desk

MODEL = os.environ.get("EXAMPLE_MODEL")
REQUEST = "Please refund 200 pounds of order ord_12."
REFUND = {"order_id": "ord_12", "amount": 200}
ANSWER = "Your refund is on its way."


@contextmanager
def open_ticket() -> Iterator[Desk]:
    with tempfile.TemporaryDirectory() as folder:
        desk = Desk(Path(folder), worker=False)
        with desk.gate, desk.gate.run(id="ticket-1", account="cus_12", surface="end_user_chat"):
            yield desk
        print("Refunds made, in pence:", [row["pence"] for row in desk.billing.rows("SELECT pence FROM refunds")])


def finance_approves(desk: Desk) -> None:
    """In production a person does this, and `gate.on_settled` tells the application to resume."""
    maria = Operator("maria", store=desk.gate.ledger)
    waiting = maria.actions(status="awaiting_approval")
    if not waiting:
        raise SystemExit("The agent waits for something other than an approver, so this example ends here.")
    for card in waiting:
        print("Paused:", desk.gate.outcome(card.id).message)
        maria.approve(card.id)
    desk.gate.work()
