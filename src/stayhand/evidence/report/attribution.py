"""Who did the work and why: volume by origin, by reason code and by arm."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from stayhand.evidence.report.shape import Cell, Chart, Column, Section, ratio, table
from stayhand.evidence.report.source import NO_CODE, OTHER_CODES, TOOL_COLUMNS, Source, Tool
from stayhand.ledger.manual import AGENT
from stayhand.model.status import STANDING

_CHARTED_TOOLS = 10


def section(source: Source) -> Section | None:
    origins: dict[Tool, Counter[str]] = defaultdict(Counter)
    by_hand: dict[Tool, Counter[str]] = defaultdict(Counter)  # by reason code
    for (tool, origin, code), count in sorted(source.manual.items()):
        origins[tool][origin] += count
        by_hand[tool][code if code in source.reasons[tool] else OTHER_CODES] += count
    arms = list(_arm_rows(source))
    # A tool that only the agent uses, and that gives no reasons, has nothing to attribute.
    tools = sorted(tool for tool, codes in source.reasons.items() if tool in origins or codes.keys() - {NO_CODE})
    if not (tools or arms):
        return None
    origin_rows: list[list[Cell]] = []
    reason_rows: list[list[Cell]] = []
    for tool in tools:
        origins[tool][AGENT] = source.count(source.tools.get(tool, []), lambda fate: fate.status in STANDING)
        total = origins[tool].total()
        origin_rows += [[*tool, origin, count, ratio(count, total)] for origin, count in origins[tool].most_common()]
        codes = Counter({code: days.total() for code, days in source.reasons[tool].items()})
        if codes.keys() - {NO_CODE}:
            manual = by_hand[tool]
            reason_rows += [[*tool, c, n - manual[c], manual[c], ratio(n, total)] for c, n in codes.most_common()]
    described = "Description: a share that moves to the agent does not show that the total moved."
    claimed = "Reason codes: what the agent or a person said, unverified. They show where to look, not the cause."
    assigned = "Description: the holdout's calls are handed to people. The experiment counts what came of them."
    tables = [
        table("origins", "By origin", _ORIGIN_COLUMNS, origin_rows, described),
        table("reasons_by_origin", "By reason code", _REASON_COLUMNS, reason_rows, claimed),
        table("arms", "By arm", _ARM_COLUMNS, arms, assigned),
    ]
    basis = "Description and reason codes, of what took effect and still stands. Neither shows cause."
    return Section("attribution", "Who did it, and why", basis, [], tables, _charts(source, origins))


def _arm_rows(source: Source) -> Iterator[list[Cell]]:
    for tool, places in source.tools.items():
        calls, standing = Counter[str](), Counter[str]()
        for fate, count in (item for place in places for item in source.fates[place].items()):
            if fate.arm:
                calls[fate.arm] += count
                standing[fate.arm] += count * (fate.status in STANDING)
        for arm in sorted(calls):
            yield [*tool, arm, calls[arm], standing[arm]]


def _charts(source: Source, origins: dict[Tool, Counter[str]]) -> list[Chart]:
    shared = [tool for tool, counts in origins.items() if counts.total() > counts[AGENT]]
    shared = sorted(shared, key=lambda tool: -origins[tool].total())[:_CHARTED_TOOLS]
    series: dict[str, list[float | None]] = {
        "the agent": [origins[tool][AGENT] for tool in shared],
        "without it": [origins[tool].total() - origins[tool][AGENT] for tool in shared],
    }
    return [Chart("Who did the work", "bars", "count", [source.name(*t) for t in shared], series)] if shared else []


_SHARE = Column("share", "Share", "share")
_ORIGIN_COLUMNS = [*TOOL_COLUMNS, Column("origin", "Origin", "text"), Column("count", "Done"), _SHARE]
_REASON_COLUMNS = [
    *TOOL_COLUMNS,
    Column("reason_code", "Reason code", "text"),
    Column("agent", "By the agent"),
    Column("manual", "Without it"),
    _SHARE,
]
_ARM_COLUMNS = [*TOOL_COLUMNS, Column("arm", "Arm", "text"), Column("calls", "Calls"), Column("done", "Took effect")]
