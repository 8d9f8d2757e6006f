"""Eight questions to answer before an agent is given a tool. Answers are computed where they can be."""

import re
from dataclasses import dataclass
from decimal import Decimal

from stayhand.evidence.review_bounds import THOUSAND, Extent, WorstCase, limits_on, paths_of, worst_case
from stayhand.gate.gate import Gate
from stayhand.gate.tool import Tool
from stayhand.model.instants import format_duration
from stayhand.model.money import digits
from stayhand.model.vocabulary import KINDS
from stayhand.policy.checking import Inventory, KnownTool

QUESTIONS = {
    "restore": "Can we restore it alone?",
    "offsets": "If not, what offsets it?",
    "seen_by": "Who sees it at once?",
    "one_call": "What can one wrong call cost?",
    "thousand_calls": "What can a thousand cost?",
    "ceiling": "Which ceiling is in code?",
    "recorded": "What is recorded first?",
    "paged": "Who is paged?",
}
CAVEAT = (
    "Figures are upper bounds for one tenant, until a limit's window rolls. They rest on what each preview reports. "
    "Tier conditions may lower them."
)
_MONEY_NAME = re.compile(r"(^|_)(amount|price|cents|pence)($|_)")


@dataclass
class Answer:
    text: str
    fix: str | None = None
    """How to close the gap, if this is one."""


@dataclass
class ToolReview:
    tool: str
    kind: str
    answers: dict[str, Answer]
    moves_money: bool
    worst_case: dict[str, WorstCase]


@dataclass
class Review:
    gate: str
    policy: str | None
    currency: str | None
    tools: list[ToolReview]

    @property
    def gaps(self) -> list[tuple[str, str, str]]:
        """The tool, the question and the fix."""
        return [
            (tool.tool, question, answer.fix)
            for tool in self.tools
            for question, answer in tool.answers.items()
            if answer.fix
        ]


def review(gate: Gate) -> Review:
    tools = [_Examination(gate, tool).result() for tool in gate.declared.values()]
    return Review(gate.name, gate.policy.version, gate.policy.document.currency, tools)


def inventory_of(gate: Gate) -> Inventory:
    """A gate's tools, for checking a policy against."""
    tools = {}
    for name, tool in gate.declared.items():
        takes_any = tool.parameters.accepts("")
        kind = "final" if tool.declared.public else tool.declared.kind
        tools[name] = KnownTool(None if takes_any else tool.parameters.names, kind)
    return Inventory(f"the gate {gate.name}", tools, reviewers=gate.reviewers)


class _Examination:
    def __init__(self, gate: Gate, tool: Tool) -> None:
        self.gate, self.tool, self.given, self.notes = gate, tool, tool.rule.given, tool.rule.given.review
        self.policy = policy = gate.policy
        self.paths = paths_of(policy, tool)
        kinds = [path.kind for path in self.paths] or [tool.kind]
        self.kind = None if None in kinds else max(filter(None, kinds), key=KINDS.index)
        self.lasting = self.kind not in ("read", "undoable")
        self.limits = limits_on(policy, tool, [path for path in self.paths if path.kind != "read"] or self.paths)
        self.one, self.in_run = worst_case(policy, tool, "call"), worst_case(policy, tool, "run")
        self.in_tenant = worst_case(policy, tool, "tenant")
        self.resolves = bool(tool.declared.preview or tool.rule.mapper)
        self.measures_money = bool(tool.declared.preview or (self.given.effect and self.given.effect.amount))
        self.moves_money = self.kind != "read" and _shows_money(tool)
        self.place = f"tools.{tool.rule.name or tool.name}"

    def result(self) -> ToolReview:
        answers = {question: getattr(self, f"_{question}")() for question in QUESTIONS}
        if not self.paths:  # the policy refuses every call, so nothing is left to chance
            answers = {question: Answer(answer.text) for question, answer in answers.items()}
        worst = {"one_call": self.one, "thousand_in_one_run": self.in_run, "thousand_over_many_runs": self.in_tenant}
        if not self.measures_money:
            for case in worst.values():
                for extent in (case.unattended, case.approved):
                    extent.worth = None if extent.calls else extent.worth
        return ToolReview(self.tool.name, self.kind or "unclassified", answers, self.moves_money, worst)

    def _restore(self) -> Answer:
        if self.kind is None:
            return Answer("Nobody has said.", f'Declare its kind, as in @gate.tool("final"), or set {self.place}.kind.')
        if self.kind == "read":
            return Answer("It changes nothing.")
        if self.kind == "undoable":
            return Answer(f"Yes: {self._undo()}.")
        return Answer(f"No: it is {'public' if self._public() else self.kind}.")

    def _offsets(self) -> Answer:
        found = [f"The compensation {self._undo()}."] if self.lasting and self.tool.declared.undo else []
        found += [self.notes.offsets] if self.notes.offsets else []
        if found or not self.lasting:
            return Answer(" ".join(found) or "Nothing needs to.")
        return Answer("Not stated.", f"Set {self.place}.review.offsets to what you would do, even if that is nothing.")

    def _seen_by(self) -> Answer:
        if self.notes.seen_by:
            return Answer(self.notes.seen_by)
        if not self.lasting:
            return Answer("The agent." if self.kind == "read" else "Nobody outside: it is declared undoable.")
        if self.given.effect and self.given.effect.recipients:
            return Answer(f"Its recipients: {', '.join(self.given.effect.recipients)}.")
        return Answer("Not stated.", f"Set {self.place}.review.seen_by.")

    def _one_call(self) -> Answer:
        stated = [self.notes.costs] if self.notes.costs else []
        if self.kind == "read":
            return Answer("\n".join(stated) or "No change; the agent learns what it returns.")
        text = "\n".join([*stated, *self._both("", self.one, calls=False)])
        if self.moves_money and not self.measures_money:
            return Answer(text, f"It takes an amount that the gate cannot see. Set {self.place}.effect.amount.")
        if self.moves_money and self.lasting and self.one.approved.worth is None:
            return Answer(text, f"Cap its amount: add {{worth: N, per: call}} to {self.place}.limits.")
        if not self.resolves and not stated:
            fix = f"Give it a preview= or {self.place}.effect, or state the cost in {self.place}.review.costs."
            return Answer("Unknown: the gate cannot see what a call reaches.", fix)
        return Answer(text)

    def _thousand_calls(self) -> Answer:
        if self.kind == "read":
            return Answer(f"No change; {self.in_tenant.unattended.calls:,} of them can run unattended.")
        lines = [*self._both("In one run, ", self.in_run), *self._both("Over many runs, ", self.in_tenant)]
        if self.lasting and not self._bounded_across_runs():
            fix = (
                "Nothing stops a thousand unattended calls over many runs. "
                f"Add {{calls: N, per: tenant, within: 1h}} to {self.place}.limits, or set budget.per_tenant."
            )
            return Answer("\n".join(lines), fix)
        return Answer("\n".join(lines))

    def _bounded_across_runs(self) -> bool:
        """A busy tool's ceiling may be above a thousand calls. What matters is that it has one."""
        budget = self.policy.document.budget
        if self.in_tenant.unattended.calls < THOUSAND or (budget.per_tenant is not None and self._weighs()):
            return True
        measures = ("calls", "entities", *(["worth"] if self.moves_money else []))
        measures += ("recipients",) if self.given.effect and self.given.effect.recipients else ()
        return any(meter.measure in measures and set(meter.per) <= {"tenant", "all"} for meter in self.limits)

    def _weighs(self) -> bool:
        return bool(getattr(self.policy.document.budget.weights, self.kind or "final"))

    def _ceiling(self) -> Answer:
        if not self.paths:
            return Answer("The policy refuses every call.")
        hard = [
            f"{meter.ceiling.name}, then {meter.limit.then}"
            for meter in self.limits
            if meter.limit.then != "approve" and (meter.measure != "worth" or self.moves_money)
        ]
        if hard:
            return Answer("\n".join(hard))
        if not self.lasting:
            return Answer("None." if self.kind == "read" else "Only the bulk rule and budget, which ask a person.")
        fix = f"Add a limit that refuses or halts to {self.place}.limits, such as {{calls: 3, per: run}}."
        return Answer("None that an approval cannot lift.", fix)

    def _recorded(self) -> Answer:
        if self.tool.ungated:
            return Answer("Nothing: a read with no tiers or limits is not recorded.")
        if self.gate.ledger.location == ":memory:":
            return Answer("Nothing that outlives the process.", "Give the gate a file or PostgreSQL as its store.")
        parts = ["The run", "arguments", *(["resolved effect"] if self.resolves else []), "policy version", "decision"]
        parts += (
            ["what its preview keeps for the undo"] if self.tool.declared.undo and self.tool.declared.preview else []
        )
        masked = f" Masked: {', '.join(self.tool.secret)}." if self.tool.secret else ""
        return Answer(f"{', '.join(parts)} and idempotency key.{masked}")

    def _paged(self) -> Answer:
        if on_call := self.given.on_call or self.policy.document.on_call:
            return Answer(f"{on_call} (pages go to the `stayhand` logger and the ledger's outbox)")
        if self.kind == "read" and all(meter.limit.then != "halt" for meter in self.limits):
            return Answer("Nobody needs to be.")
        return Answer("Not stated.", "Set on_call at the top of the policy, and alert them from the `stayhand` logger.")

    def _public(self) -> bool:
        return self.tool.declared.public or self.given.public

    def _undo(self) -> str:
        name = getattr(self.tool.declared.undo, "__name__", "<")
        return f"{'its undo' if name.startswith('<') else f'`{name}`'}, for {format_duration(self.given.undo_for)}"

    def _both(self, opening: str, case: WorstCase, calls: bool = True) -> list[str]:
        return [
            f"{f'{opening}{manner}'.capitalize()}: {self._extent(extent, calls)}."
            for manner, extent in (("unattended", case.unattended), ("if approved", case.approved))
        ]

    def _extent(self, extent: Extent, calls: bool) -> str:
        if not extent.calls:
            return "none runs"
        parts = [_counted(extent.calls, "call")] if calls else []
        if self.resolves:
            if extent.entities == extent.recipients:
                parts.append(f"{_counted(extent.entities, 'item')} or recipients")
            else:
                parts += [_counted(extent.entities, "item"), _counted(extent.recipients, "recipient")]
        if self.moves_money:
            currency = self.policy.document.currency or "in any currency"
            worth = extent.worth if self.measures_money else None
            parts.append("any amount" if worth is None else f"{Decimal(digits(worth)):,f} {currency}")
        return ", ".join(parts) or "whatever one call does"


def _counted(number: int | None, noun: str) -> str:
    return f"any number of {noun}s" if number is None else f"{number:,} {noun}{'' if number == 1 else 's'}"


def _shows_money(tool: Tool) -> bool:
    """A preview cannot be inspected, so this goes by what the policy measures and what the parameters are."""
    rule, parameters = tool.rule, tool.parameters.signature.parameters.values()
    return bool(
        (rule.given.effect and rule.given.effect.amount)
        or any(meter.measure == "worth" for meter in rule.meters)
        or any({"worth", "amount"} & set(condition.names("effect")) for _, condition in rule.tiers if condition)
        or any(_MONEY_NAME.search(p.name) or re.search(r"\bMoney\b", str(p.annotation)) for p in parameters)
    )
