"""An action as a person sees it: who, how much, what changes, what cannot be taken back, and why it asks."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple, cast

import msgspec
from msgspec.structs import replace

from stayhand.model.action import Action
from stayhand.model.effect import Effect
from stayhand.model.errors import BadInput
from stayhand.model.instants import format_duration, format_instant, optional_datetime, to_datetime
from stayhand.model.messages import describe
from stayhand.model.outcome import Outcome
from stayhand.model.run import Run
from stayhand.model.status import ASKING, WAITING
from stayhand.model.text import listed, shorten, visible
from stayhand.model.values import encode, shown

_MOST_LINES = 40
_MOST_CHARACTERS = 2000


class Row(NamedTuple):
    label: str
    lines: list[str]  # safe to print: nothing in them is invisible or moves the cursor


class Deadline(NamedTuple):
    verb: str
    at: int
    left: int


class Card(Outcome[Any]):
    """An outcome, with all that its model was not shown. `str(card)` is plain text."""

    __slots__ = ("_now",)

    def __init__(self, action: Action, now: int, watcher: Any = None, steps: Sequence["Card"] = ()) -> None:
        super().__init__(action, watcher, steps=steps)
        self._now = now

    @property
    def gate(self) -> str:
        return self.record.call.gate

    @property
    def run(self) -> Run:
        return replace(self.record.call.run, facts=shown(self.record.call.run.facts))

    @property
    def account(self) -> str | None:
        return self.record.call.owner

    @property
    def arguments(self) -> dict[str, Any]:
        return cast("dict[str, Any]", {name: shown(value) for name, value in self.record.call.arguments.items()})

    @property
    def effect(self) -> Effect:
        effect = self.record.effect
        return replace(effect.public(), facts=shown(effect.facts), contact=effect.contact)

    @property
    def headline(self) -> str:
        return visible(describe(self.record))

    @property
    def their_summary(self) -> str:
        """For the party affected, who is never shown targets or recipients: those can be other people's."""
        return self.record.effect.summary or self.tool.replace("_", " ").capitalize()

    @property
    def their_headline(self) -> str:
        extent = shorten("; ".join(replace(self.record.effect, recipients=[]).extent()), 500)
        return visible(shorten(self.their_summary.rstrip("."), 500) + (f" ({extent})" if extent else ""))

    @property
    def state(self) -> str:
        """Its status and time left, in words."""
        edit = "an edit waits for a worker" if self.record.edit is not None else ""
        stalled = "fell due during a stop" if self.record.stalled and self.status in WAITING else ""
        return ", ".join(filter(None, [self.status.replace("_", " "), edit, stalled, self.time_left]))

    @property
    def owner(self) -> str:
        """Whose it is, in words."""
        return (f"account {self.account}, " if self.account else "") + f"tenant {self.record.call.run.tenant}"

    @property
    def created_at(self) -> datetime:
        return to_datetime(self.record.created_at)

    @property
    def approved_by(self) -> list[str]:
        return [approval.by for approval in self.record.approvals]

    @property
    def error(self) -> str | None:
        return self.record.error

    @property
    def version(self) -> int:
        """Grows with each change of state."""
        return self.record.version

    @property
    def plan(self) -> str | None:
        """The plan of which it is a step."""
        return self.record.plan

    @property
    def is_composite(self) -> bool:
        return self.record.is_composite

    @property
    def being_edited(self) -> bool:
        return self.record.edit is not None

    @property
    def editable(self) -> dict[str, str]:
        """The arguments that an approver may change, as they would type them."""
        call = self.record.call
        if self.record.is_composite or self.record.is_read:
            return {}
        fixed = (*call.secret, *call.objects)
        return {name: _text(value) for name, value in self.arguments.items() if name not in fixed}

    @property
    def deadline(self) -> Deadline | None:
        """When it releases, expires, or can no longer be undone, if that is still to come."""
        action = self.record
        if self.status == "held":
            verb, at = "runs", action.release_at
        elif self.status in WAITING:
            verb, at = "expires", None if action.plan else action.expires_at
        else:
            verb, at = "undo ends", action.undo_until if self.undo else None
        return Deadline(verb, at, at - self._now) if at and at > self._now else None

    @property
    def time_left(self) -> str:
        deadline = self.deadline
        return f"{deadline.verb} in {format_duration(deadline.left)}" if deadline else ""

    def rows(self, *, full: bool = False) -> list[Row]:
        """Most important first. Unless `full`, long values are cut, and say so."""
        found = []
        for label, lines in self._content():
            if not full:
                more = [f"… ({len(lines) - _MOST_LINES:,} more lines)"] if len(lines) > _MOST_LINES else []
                lines = [shorten(line, _MOST_CHARACTERS) for line in lines[:_MOST_LINES]] + more
            if any(lines):
                found.append(Row(label, [visible(line.expandtabs(4)) for line in lines]))
        return found

    def to_dict(self) -> dict[str, Any]:
        """The whole record, as ordinary JSON values."""
        action, decision = self.record, self.record.decision
        names = "id status code gate tool kind route tier why strangers digest account run arguments effect"
        times = ("created_at", "release_at", "expires_at", "ran_at", "settled_at", "undo_until")
        record = {name: getattr(self, name) for name in names.split()} | {
            "message": self.message,
            "radius": decision.radius,
            "worth": decision.worth,
            "needs": decision.needs,
            "policy_version": decision.policy_version,
            "policy_hash": decision.policy_hash,
            "arm": decision.arm,
            "approvals": [
                {"by": a.by, "via": a.via, "at": to_datetime(a.at), "opened_at": optional_datetime(a.opened_at)}
                for a in action.approvals
            ],
            "verdict": action.verdict,
            "result": shown(action.result),
            "result_cut": action.result_cut,
            "request_id": action.request_id,
            "error": action.error,
            "plan": action.plan,
            "steps": [step.to_dict() for step in self.steps],
            "supersedes": action.call.supersedes,
            "superseded_by": action.superseded_by,
            "difference": action.call.difference,
            "erased": action.erased,
            **{name: optional_datetime(getattr(action, name)) for name in times},
        }
        return cast("dict[str, Any]", msgspec.to_builtins(record))

    def __str__(self) -> str:
        return "\n".join(
            f"{label if index == 0 else '':<17}{line}"
            for label, lines in self.rows()
            for index, line in enumerate(lines)
        )

    def __repr__(self) -> str:
        return f"Card({self.id}, {self.status}, {self.headline!r})"

    def _content(self) -> Iterator[tuple[str, list[str]]]:
        action, effect, run = self.record, self.record.effect, self.record.call.run
        yield "What", [effect.summary or ("(erased)" if action.erased else self.tool)]
        yield "Status", [self.state]
        yield "Changed", [f"{name}: {change}" for name, change in action.call.difference.items()]
        yield "For", [self.owner]
        yield "Amount", [str(effect.amount or "")]
        count = [f"{effect.entities:,} items"] if effect.entities > 1 else []
        yield "Reaches", [", ".join([*count, *(f"{n} {name}" for name, n in effect.affected.items())])]
        yield "Targets", [", ".join(effect.targets)]
        yield "To", self._destinations(effect.recipients)
        yield "Links", self._destinations(effect.links)
        yield "Changes", _changes(effect.changes)
        yield "Takes effect", [f"{effect.effective_at:%Y-%m-%d %H:%M} UTC" if effect.effective_at else ""]
        yield ("Steps", [f"{n}. {describe(step.record)} [{step.status}]" for n, step in enumerate(self.steps, 1)])
        yield "Cannot be undone", self._permanent()
        yield "Can be undone", self._reversible()
        yield "Why it asks" if self.status in ASKING else "Why", self.why
        yield "Needs", self._needs() if self.status in ASKING else []
        yield "Problem", _lines(action.error)
        yield "Details", _fields(effect.details)
        yield "They asked", _lines(run.request)
        claim = ": ".join(filter(None, [effect.reason_code, effect.justification]))
        yield "Agent's reason", _lines(claim and f"(unverified) {claim}")
        yield "Arguments", [] if action.is_composite else _fields(self.arguments)
        yield "Result", _lines(shown(action.result)) + (["(stored cut)"] if action.result_cut else [])
        yield "Approved by", [f"{a.by}, by {a.via}, at {format_instant(a.at)}" for a in action.approvals]
        if verdict := action.verdict:
            yield "Decided by", [verdict.by + (f": {verdict.reason}" if verdict.reason else "")]
        about = {"surface": run.surface, "actor": run.actor, "grant": run.grant and run.grant.ticket}
        yield "Run", [", ".join([run.id, *(f"{name} {value}" for name, value in about.items() if value)])]
        yield "Plan", [action.plan or ""]
        yield "Replaced by", [action.superseded_by or ""]
        yield "Action", [f"{self.id}, {self.tool} on gate {self.gate}, {format_instant(action.created_at)}"]
        yield "Digest", [self.digest[:16]]

    def _destinations(self, names: Sequence[str]) -> list[str]:
        # Strangers first, so that none hides in the part of a long list that is cut.
        strangers = set(self.strangers)
        return [f"{name} (stranger)" for name in names if name in strangers] + [
            name for name in names if name not in strangers
        ]

    def _permanent(self) -> list[str]:
        action = self.record
        lines = [item.text for item in action.effect.consequences if not item.reversible]
        if action.is_plan:
            final = [str(n) for n, step in enumerate(self.steps, 1) if not step.record.call.reversible]
            return [f"step{'s' * (len(final) > 1)} {listed(final, 20)}"] if final else []
        if action.is_read or action.is_composite or action.erased:
            return lines
        if not action.call.reversible:
            return [*lines, "any of it: this tool has no undo"]
        return lines if self.kind == "undoable" else [*lines, "others may see it; an undo only offsets it"]

    def _reversible(self) -> list[str]:
        action = self.record
        lines = [item.text for item in action.effect.consequences if item.reversible]
        until = action.undo_until if self.undo else action.undo_deadline(self._now) if self.status in WAITING else 0
        if action.call.reversible and until and until > self._now:
            lines.append(f"until {format_instant(until)}")
        return lines

    def _needs(self) -> list[str]:
        return [
            f"{count} approval{'s' * (count > 1)}" + (f" from {group}" if group else "")
            for group, count in self.record.decision.needs.items()
            if group or count > 1
        ]


def typed_argument(name: str, text: str, before: Any) -> Any:
    """What a person typed for an argument. It keeps its type, so `01234` stays text and `3` a number."""
    try:
        return text if isinstance(before, str) else msgspec.json.decode(text)
    except (ValueError, RecursionError):
        if before is not None:
            raise BadInput(f"`{name}` is not text, so give it as JSON; it is now {_text(before):.200}") from None
        return text


def _text(value: Any) -> str:
    return value if isinstance(value, str) else encode(value).decode()


def _lines(value: Any) -> list[str]:
    return [] if value is None else _text(value).replace("\r\n", "\n").rstrip("\n").split("\n")


def _fields(values: Any) -> list[str]:
    if not isinstance(values, Mapping):
        return _lines(values)
    # Short values first, so that a long one cannot push the others out of sight.
    texts = sorted(((name, _lines(_text(value))) for name, value in values.items()), key=lambda pair: len(pair[1]) > 1)
    return [line for name, (first, *rest) in texts for line in (f"{name}: {first}", *(f"  {r}" for r in rest))]


def _changes(changes: Any) -> list[str]:
    if not isinstance(changes, Mapping):
        return _lines(changes)
    return [
        f"{name}: {' → '.join(map(_text, change)) if isinstance(change, list) and len(change) == 2 else _text(change)}"
        for name, change in changes.items()
    ]
