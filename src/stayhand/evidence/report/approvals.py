"""Whether approvers read what they approve, and whether they need to be asked."""

from collections import defaultdict
from collections.abc import Iterator

from stayhand.evidence.intervals import upper_bound
from stayhand.evidence.report.people import POSITIONS, Answers, Place
from stayhand.evidence.report.shape import (
    Cell,
    Chart,
    Column,
    Finding,
    Section,
    number,
    percent,
    ratio,
    seconds,
    table,
    too_little,
)
from stayhand.evidence.report.source import TIER_COLUMNS, TOOL_COLUMNS, Source, Tool, subject
from stayhand.model.status import RAN
from stayhand.model.text import listed

STAMP_RATE, STAMP_SECONDS = 0.95, 5
FEWEST_ANSWERS = 30
MOST_MISSED = 0.02

_COLUMNS = [
    Column("answers", "Answers"),
    Column("approved", "Approved"),
    Column("rejected", "Rejected"),
    Column("edited", "Edited"),
    Column("approval_rate", "Approval rate", "share"),
    Column("median_reading", "Median reading", "seconds"),
    Column("unopened", "Not opened"),
    Column("median_waiting", "Median wait", "seconds"),
]
_READING = (
    "Reading runs from an approver's last opening of the card to their answer. An answer with no opening on record "
    'counts as "not opened", and has no reading time.'
)


def section(source: Source) -> Section:
    by_tier, by_tool, by_approver = _gathered(source)
    positions = {name: source.people.by_position[name] for name in POSITIONS if name in source.people.by_position}
    position = Column("position", "Answer of the day", "text")
    tables = [
        table(
            "approvals", "By tool", [*TOOL_COLUMNS, *_COLUMNS], ([*k, *_cells(a)] for k, a in by_tool.items()), _READING
        ),
        table(
            "approvals_by_tier", "By tier", [*TIER_COLUMNS, *_COLUMNS], ([*k, *_cells(a)] for k, a in by_tier.items())
        ),
        table(
            "approvers",
            "By approver",
            [Column("approver", "Approver", "text"), *_COLUMNS],
            ([who, *_cells(answers)] for who, answers in by_approver.items()),
        ),
        table(
            "positions",
            "By position in the approver's day",
            [position, *_COLUMNS[:-1]],
            ([name, *_cells(answers)[:-1]] for name, answers in positions.items()),
            "An approver's day ends with a break of six hours.",
        ),
    ]
    readings = [answers.reading.median() for answers in positions.values()]
    title = "Median reading time, by position in the approver's day"
    charts = [Chart(title, "bars", "seconds", list(positions), {"Reading": readings})] if any(readings[1:]) else []
    findings = [*_stamps(source, by_tool, by_tier, by_approver), *_needless(source, by_tier), *_tiring(positions)]
    return Section("approvals", "Approvals", "Description: what approvers did.", findings, tables, charts)


def _gathered(source: Source) -> tuple[dict[Place, Answers], dict[Tool, Answers], dict[str, Answers]]:
    of_tier: dict[Place, list[Answers]] = defaultdict(list)
    of_approver: dict[str, list[Answers]] = defaultdict(list)
    for (place, who), answers in source.people.answers.items():
        of_tier[place].append(answers)
        of_approver[who].append(answers)
    by_tier = {place: Answers(of_tier[place]) for place in source.places if place in of_tier}
    by_tool = {tool: Answers(by_tier[p] for p in places if p in by_tier) for tool, places in source.tools.items()}
    by_approver = {who: Answers(of_approver[who]) for who in sorted(of_approver)}
    return by_tier, {tool: answers for tool, answers in by_tool.items() if answers.total}, by_approver


def _rate(answers: Answers) -> float:
    return ratio(answers.events["approved"], answers.total) or 0


def _cells(answers: Answers) -> list[Cell]:
    counts = [answers.events[event] for event in ("approved", "rejected", "edit_requested")]
    return [
        answers.total,
        *counts,
        _rate(answers),
        answers.reading.median(),
        answers.unopened,
        answers.waiting.median(),
    ]


def _is_timed(answers: Answers) -> bool:
    return len(answers.reading) >= FEWEST_ANSWERS


def _is_stamp(answers: Answers) -> bool:
    return _is_timed(answers) and _rate(answers) > STAMP_RATE and (answers.reading.median() or 0) < STAMP_SECONDS


def _stamps(
    source: Source, by_tool: dict[Tool, Answers], by_tier: dict[Place, Answers], by_approver: dict[str, Answers]
) -> Iterator[Finding]:
    """Each is named once, at the widest level that is one. A careless tier or person can hide in a careful whole."""
    stamps, few = [], []
    for tool, answers in by_tool.items():
        name = source.name(*tool)
        if _is_stamp(answers):
            stamps.append(_stamp(f"Approval of {name} is a rubber stamp.", subject(tool), answers))
        else:
            stamps += [
                _stamp(f"Approval of {source.name(*place)} is a rubber stamp.", subject(place), by_tier[place])
                for place in source.tools[tool]
                if place in by_tier and _is_stamp(by_tier[place])
            ]
        if answers.total < FEWEST_ANSWERS:
            few.append(f"{name} has {answers.total}")
        elif answers.unopened * 2 > answers.total or not _is_timed(answers):
            yield Finding(
                "unopened",
                "problem" if _rate(answers) > STAMP_RATE and answers.unopened * 2 > answers.total else "note",
                f"{name}: {answers.unopened:,} of {answers.total:,} answers came without the card being opened.",
                f"How long those were read is not known. {percent(_rate(answers))} of all were approved.",
                subject(tool) | {"answers": answers.total, "unopened": answers.unopened},
            )
    if not stamps:
        for gate in dict.fromkeys(gate for gate, _ in by_tool):
            if _is_stamp(whole := Answers(answers for tool, answers in by_tool.items() if tool[0] == gate)):
                stamps.append(_stamp(f"Approval at the gate {gate} is a rubber stamp.", {"gate": gate}, whole))
    yield from stamps or (
        _stamp(f"Approval by {who} is a rubber stamp.", {"approver": who}, answers)
        for who, answers in by_approver.items()
        if _is_stamp(answers)
    )
    if few:
        yield too_little("Too few answers to judge the approvals.", f"It takes {FEWEST_ANSWERS}: {listed(few)}.")


def _stamp(headline: str, about: dict[str, Cell], answers: Answers) -> Finding:
    approved, reading = answers.events["approved"], answers.reading.median()
    detail = (
        f"{approved:,} of {answers.total:,} were approved ({percent(_rate(answers))}), after a median "
        f"{seconds(reading)} of reading."
    )
    if answers.unopened:
        detail += f" That leaves out {answers.unopened:,} answered without being opened."
    figures = {"answers": answers.total, "approved": approved, "median_reading": reading, "unopened": answers.unopened}
    return Finding("rubber_stamp", "problem", headline, detail, about | figures)


def _needless(source: Source, by_tier: dict[Place, Answers]) -> Iterator[Finding]:
    """Only a tier's own requests count: those of a budget or a limit would go on being made."""
    for place, answers in by_tier.items():
        if not (asked := [f for f in source.fates[place] if f.asked and f.code == "policy" and not f.drafted]):
            continue
        fates, stopped = source.fates[place], source.people.stopped[place]
        decided = stopped + sum(fates[fate] for fate in asked if fate.status in RAN | {"failed"})
        wrong = min(stopped + source.people.regretted[place], decided)
        if (bound := upper_bound(wrong, decided)) > MOST_MISSED:
            continue
        saved = sum(fates[fate] for fate in asked) / source.days
        detail = (
            f"People stopped, changed or took back {wrong:,} of {decided:,}. With 95% confidence, at most "
            f"{percent(bound)} would be missed: {number(bound * saved)} a day. Weigh that against what one costs."
        )
        if _is_stamp(answers) or not _is_timed(answers):
            detail += " It bounds what these approvers catch, not what a closer reading would."
        yield Finding(
            "could_stop_asking",
            "opening",
            f"{source.name(*place)} could stop asking, and save {number(saved)} approvals a day.",
            detail,
            subject(place)
            | {"saved_per_day": saved, "decided": decided, "overruled": wrong}
            | {"missed_at_most": bound, "missed_per_day_at_most": bound * saved},
        )


def _tiring(positions: dict[str, Answers]) -> Iterator[Finding]:
    timed = [(name, answers.reading.median() or 0) for name, answers in positions.items() if _is_timed(answers)]
    if len(timed) > 1 and timed[-1][1] * 2 < timed[0][1]:
        (early, fresh), (late, tired) = timed[0], timed[-1]
        yield Finding(
            "reading_falls",
            "note",
            "Approvers read less as their day goes on.",
            f"Answers {early} of the day get a median {seconds(fresh)}; answers {late} get {seconds(tired)}.",
            {"early": fresh, "late": tired},
        )
