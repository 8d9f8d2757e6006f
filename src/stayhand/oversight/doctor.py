"""Whether a deployment is in order: its ledger, its workers, and what they have left undone."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from stayhand.ledger import deliveries, health, holders, migrations, outbox, registry, switches
from stayhand.ledger.session import Session
from stayhand.model.action import Action
from stayhand.model.errors import BadInput, LedgerUnavailable
from stayhand.model.instants import DAY, HOUR, MINUTE, format_duration, format_instant
from stayhand.model.status import ACTIVE, IN_DOUBT, OPEN
from stayhand.model.text import did_you_mean, listed
from stayhand.oversight.operator import Operator
from stayhand.oversight.workers import live_workers, unattended_advice, worker_command
from stayhand.policy.rules import is_glob

STUCK_AFTER = 5 * MINUTE
_SLOW_AFTER = HOUR
_SEALED_WITHIN = MINUTE
_QUICK_TO_READ = 200 * 10**6  # bytes
_RECENT_ACTIONS, _RECENT_PAGES = 200, 5


class Finding(NamedTuple):
    check: str
    level: Literal["ok", "warning", "problem"]
    text: str
    command: str | None = None  # what to run next


def diagnose(operator: Operator, *, thorough: bool = False) -> list[Finding]:
    ledger = operator.ledger
    try:
        version = ledger.read(migrations.version)
        findings = [Finding("ledger", "ok", f"{ledger.driver.name}, format {version}")]
        damage = ledger.driver.damage() if thorough else ledger.driver.damage(_QUICK_TO_READ)
        if damage is None:
            text = "the file is large, so it was not checked for damage"
            findings.append(Finding("ledger", "warning", text, "stayhand doctor --thorough"))
        findings += [Finding("ledger", "problem", text) for text in (*(damage or ()), *ledger.driver.health())]
        pending = [card.record for card in operator.actions(status=OPEN | {"undo_failed"})]
        recent = [card.record for card in operator.actions(limit=_RECENT_ACTIONS)]
        findings += ledger.read(
            lambda s: [
                *_workers(s, pending),
                *_actions(s, pending),
                *_stops(s),
                *_pages(s),
                *_messages(s),
                *_history(s),
            ]
        )
    except LedgerUnavailable as error:
        return [Finding("ledger", "problem", str(error)), *_settings([])]
    return [*findings, *_settings(pending + recent)]


def unseen_names(session: Session, gate: str | None, tool: str | None, tenant: str | None) -> list[str]:
    """Why a stop with these names may cover nothing."""
    gates = registry.gates(session)
    if not gates:
        return ["no gate has ever used this ledger"]
    if gate and gate not in gates:
        return [f"this ledger has never seen a gate `{gate}`; {did_you_mean(gate, gates)}"]
    if not (tool or tenant) or health.has_action(session, gate, tool, tenant):
        return []
    wanted: dict[Literal["tool", "tenant"], str | None] = {"tool": tool, "tenant": tenant}
    return [
        f"{f'the gate {gate}' if gate else 'this ledger'} has never seen a {column} `{name}`; "
        + did_you_mean(name, sorted(seen))
        for column, name in wanted.items()
        # A policy may name tools by a glob, and a stop takes none.
        if name and name not in (seen := {n for n in health.names(session, column, gate) if not is_glob(n)})
    ]


def _workers(session: Session, pending: list[Action]) -> Iterator[Finding]:
    gates, workers = registry.gates(session), live_workers(session)
    if not gates:
        yield Finding("workers", "warning", "no gate has used this ledger; is it the one that your application uses?")
    for gate in gates.values():
        alive = [holders.describe(worker.holder) for worker in workers if worker.gate == gate.name]
        waiting = [a for a in pending if a.call.gate == gate.name and a.status not in IN_DOUBT | {"undo_failed"}]
        due = [a.id for a in waiting if _overdue_by(a, session.now) is not None and _lacks_worker(session, a)]
        command = worker_command(gate.import_path)
        if due:
            text = f"{gate.name} has work due, and no worker that can do it: {listed(due)}"
            yield Finding("workers", "problem", text, command)
        elif alive:
            yield Finding("workers", "ok", f"{gate.name}: {listed(alive)}")
        elif waiting:
            yield Finding("workers", "warning", f"{gate.name} has {len(waiting):,} waiting, and no worker", command)
        else:
            yield Finding("workers", "ok", f"{gate.name}: none running, and nothing waits for one")


def _overdue_by(action: Action, now: int) -> int | None:
    return now - action.due_at if action.due_at is not None and action.due_at <= now else None


def _lacks_worker(session: Session, action: Action) -> bool:
    only_its_caller = action.status != "undoing" and (action.needs_caller or action.live)
    return not only_its_caller and unattended_advice(session, action) is not None


def _actions(session: Session, pending: list[Action]) -> Iterator[Finding]:
    now = session.now
    overdue = [a for a in pending if (_overdue_by(a, now) or 0) > STUCK_AFTER and a.status not in IN_DOUBT]
    stuck = [action for action in overdue if not unattended_advice(session, action)]
    doubted = [action for action in pending if action.status in IN_DOUBT]
    slow = [a for a in pending if a.status in ACTIVE and a.holder and now - a.changed_at > _SLOW_AFTER]
    failed = [action for action in pending if action.status == "undo_failed"]
    tied = [a for a in pending if a.status == "ready" and a.live and not a.needs_caller]
    stranded = [action for action in tied if unattended_advice(session, action)]
    troubles: list[tuple[Literal["warning", "problem"], str, list[Action]]] = [
        ("problem", "the outcome is unknown", doubted),
        ("problem", f"due for over {format_duration(STUCK_AFTER)}, and a live worker has not taken it", stuck),
        ("warning", f"running for over {format_duration(_SLOW_AFTER)}", slow),
        ("warning", "the undo failed", failed),
        ("warning", "no worker has its live objects, so it runs only if its agent makes the call again", stranded),
    ]
    for level, text, found in troubles:
        if found:
            yield Finding("actions", level, f"{text}: {listed(a.id for a in found)}", f"stayhand show {found[0].id}")
    if not any(found for _, _, found in troubles):
        yield Finding("actions", "ok", f"{len(pending):,} open; none is stuck or unknown")


def _stops(session: Session) -> Iterator[Finding]:
    engaged = switches.engaged(session)
    for switch in engaged:
        text = f"{switch.kind} on {switch.reach}, since {format_instant(switch.at)}"
        yield Finding("stops", "warning", text + (f": {switch.reason}" if switch.reason else ""))
    if not engaged:
        yield Finding("stops", "ok", "nothing is stopped or halted")


def _pages(session: Session) -> Iterator[Finding]:
    pages = [page for page in outbox.pending(session, outbox.PAGE) if page.created_at > session.now - DAY]
    for page in pages[:_RECENT_PAGES]:
        yield Finding("pages", "warning", f"{format_instant(page.created_at)}: {page.text}")
    if len(pages) > _RECENT_PAGES:
        yield Finding("pages", "warning", f"and {len(pages) - _RECENT_PAGES:,} more in the last day")
    if not pages:
        yield Finding("pages", "ok", "none in the last day")


def _messages(session: Session) -> Iterator[Finding]:
    now, queued = session.now, deliveries.queued(session)
    troubles: list[tuple[Literal["warning", "problem"], str, list[deliveries.Delivery]]] = [
        ("problem", "being tried again", [d for d in queued if d.error]),
        ("problem", "due, and not being sent", [d for d in queued if not d.error and now - d.due_at > STUCK_AFTER]),
        ("warning", "given up in the last day", deliveries.given_up(session, now - DAY)),
    ]
    places = _places_in_settings()
    if untaken := deliveries.count_unrouted(session, now - DAY, now - STUCK_AFTER) if places else 0:
        text = f"`notify` is set, but no worker or console with those settings has taken {untaken:,} from the outbox"
        yield Finding("messages", "problem", text)
    for level, state, found in troubles:
        for destination, count in Counter(delivery.destination for delivery in found).items():
            error = next(d.error for d in reversed(found) if d.destination == destination)
            why = error or "it needs a worker or console whose settings name it"
            yield Finding("messages", level, f"{count:,} to {destination}{places.get(destination, '')} {state}: {why}")
    if not (untaken or any(found for _, _, found in troubles)):
        yield Finding("messages", "ok", f"{len(queued):,} on their way; none has failed in the last day")


def _places_in_settings() -> dict[str, str]:
    """A URL is known by its hash, so say which entry it is."""
    from stayhand.settings import load_settings
    from stayhand.settings.destinations import name_of

    try:
        notify = load_settings().notify
    except BadInput:
        return {}
    entries = [(text, f" (notify.{event}[{n}])") for event, texts in notify for n, text in enumerate(texts)]
    return {name_of(text): place for text, place in reversed(entries)}


def _history(session: Session) -> Iterator[Finding]:
    count, oldest = health.unsealed(session)
    if oldest is not None and session.now - oldest > _SEALED_WITHIN:
        text = f"rows not sealed into the chain: {count:,}, the oldest from {format_instant(oldest)}"
        yield Finding("history", "warning", text, "stayhand audit verify")
    else:
        yield Finding("history", "ok", "sealed up to the last minute")


def _settings(actions: list[Action]) -> Iterator[Finding]:
    from stayhand.settings import load_settings

    try:
        has_key = load_settings().secret_key is not None
    except BadInput as error:
        yield Finding("settings", "problem", str(error))
        return
    secret = [action.call for action in actions if action.call.secret]
    if bare := sorted({call.tool for call in secret if not call.sealed}):
        text = f"secret arguments of {listed(bare)} came with no secret_key, so a delayed call is lost with its process"
        yield Finding("settings", "warning", f"{text}; set STAYHAND_SECRET_KEY for the application and its workers")
    elif secret and not has_key:
        text = "secret arguments are stored encrypted, and a worker started here would have no secret_key"
        yield Finding("settings", "warning", f"{text}; set STAYHAND_SECRET_KEY")
    else:
        yield Finding(
            "settings", "ok", "secret_key is set" if has_key else "no secret_key, and no recent call needs one"
        )
