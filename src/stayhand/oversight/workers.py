"""Whether anything is alive to carry an action out."""

from stayhand.ledger import holders, registry
from stayhand.ledger.registry import WorkerRow
from stayhand.ledger.session import Session
from stayhand.model.action import Action


def live_workers(session: Session) -> list[WorkerRow]:
    return [worker for worker in registry.workers(session) if holders.is_alive(worker.holder) is not False]


def worker_command(import_path: str | None) -> str:
    return f"stayhand worker {import_path or 'MODULE:GATE'}"


def unattended_advice(session: Session, action: Action) -> str | None:
    """What to do, if the action now waits for code that nothing is running."""
    if action.status not in ("ready", "held", "undoing") and action.edit is None:
        return None
    workers = [worker for worker in live_workers(session) if worker.gate == action.call.gate]
    if action.status != "undoing" and (action.needs_caller or action.live):
        if action.needs_caller or all(worker.holder != action.holder for worker in workers):
            return "It runs when its caller makes the same call again, in the same run."
        return None
    if any(action.is_composite or action.call.tool in worker.tools for worker in workers):
        return None
    gate = registry.gates(session).get(action.call.gate)
    path = gate.import_path if gate else None
    how = "Start one" if path else "Start its application or MCP proxy again, or a worker"
    return f"No worker is running for {action.call.gate}. {how}: {worker_command(path)}"
