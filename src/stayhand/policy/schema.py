"""The shape of a policy file. Attribute docstrings become the descriptions in its JSON Schema."""

from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, WithJsonSchema, model_validator

from stayhand.documents.shapes import Section
from stayhand.model.decision import EXPIRE_AFTER, OVERDUE_AFTER, UNDO_FOR
from stayhand.model.instants import DAY, parse_duration
from stayhand.model.money import currency_code, exact_amount
from stayhand.model.vocabulary import Kind, Route
from stayhand.policy.expressions import Expression

Measure = Literal["calls", "worth", "entities", "recipients"]
Dimension = Literal["call", "run", "tenant", "account", "actor", "recipient", "target", "all"]


def _one_or_many(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _not_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number here")
    return value


def _as_source(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


def _compiles(*names: str) -> AfterValidator:
    return AfterValidator(lambda source: Expression(source, names).source)


def _tolerance(value: str) -> str:
    exact_amount(value.removesuffix("%").strip())
    return value


def _percent(value: Any) -> Any:
    return value.removesuffix("%").strip() if isinstance(value, str) else value


def _one_party(name: str) -> str:
    """A company's name may hold a comma, but several addresses or hosts on one line would match nobody."""
    return _one_word(name) if all("." in part.strip(". ") for part in name.split(",")) else name


def _one_word(name: str) -> str:
    if "," in name:
        raise ValueError("this is read as one name; write a list, as in [a, b]")
    return name


def _many(item: Any) -> BeforeValidator:
    return BeforeValidator(_one_or_many, json_schema_input_type=item | list[item])


def _shadow_shorthand(data: Any) -> Any:
    data = {"stage": data} if data == "shadow" else data
    return data | {"stage": 0, "shadow": True} if isinstance(data, dict) and data.get("stage") == "shadow" else data


_DURATION = {"type": "string", "pattern": r"^([0-9]+(\.[0-9]+)? ?(ms|s|m|h|d|w) ?)+$", "examples": ["90s", "72h"]}
_PERCENT = {"type": ["number", "string"], "minimum": 0, "maximum": 100, "pattern": r"^\s*\+?[0-9.]+\s*%?$"}
_CEL = BeforeValidator(_as_source, json_schema_input_type=str | bool)

Duration = Annotated[int, BeforeValidator(parse_duration), WithJsonSchema(_DURATION)]
Name = Annotated[str, AfterValidator(_one_word)]
Names = Annotated[list[Name], _many(str)]
Count = Annotated[int, Field(ge=0), BeforeValidator(_not_bool)]
Amount = Annotated[Decimal, AfterValidator(exact_amount)]
Percent = Annotated[Decimal, Field(ge=0, le=100), BeforeValidator(_percent), WithJsonSchema(_PERCENT)]
Currency = Annotated[str, AfterValidator(currency_code)]
Condition = Annotated[str, _CEL, _compiles("args", "effect", "facts", "run")]
Mapped = Annotated[str, _CEL, _compiles("args", "run", "preview")]
BeforeCall = Annotated[str, _CEL, _compiles("args", "run")]
AfterCall = Annotated[str, _CEL, _compiles("args", "run", "preview", "result")]
AtUndo = Annotated[str, _CEL, _compiles("args", "run", "preview", "result", "now")]
MappedList = Annotated[list[Mapped], _many(str | bool)]


class Limit(Section):
    calls: Count | None = None
    worth: Amount | None = None
    """In the policy's currency."""
    entities: Count | None = None
    recipients: Count | None = None
    per: Annotated[list[Dimension], Field(min_length=1), _many(Dimension)]
    within: Duration | None = None
    """A rolling window. Without one, the count never falls."""
    kind: Annotated[list[Kind], _many(Kind)] = []
    """Count only calls of these kinds."""
    then: Literal["refuse", "approve", "halt"] = "refuse"

    @model_validator(mode="after")
    def _one_measure(self) -> Self:
        if [self.calls, self.worth, self.entities, self.recipients].count(None) != 3:
            raise ValueError("give exactly one of calls, worth, entities and recipients")
        if len(self.per) > 1 and {"call", "all"} & set(self.per):
            raise ValueError("`call` and `all` cannot be combined with anything else in `per`")
        if self.per == ["call"] and self.within:
            raise ValueError("a limit per call has no window; remove `within`")
        return self


class Tier(Section):
    never_blank = ("when", "approvers", "review", "quorum")

    name: str | None = None
    when: Condition | None = None
    """A CEL condition over args, effect, facts and run. The last tier has none."""
    route: Route
    hold: Duration | None = None
    approvers: str | None = None
    """The group that may approve."""
    quorum: Annotated[Count, Field(ge=1)] = 1
    review: str | None = None
    """The name of one of the gate's reviewers."""
    kind: Kind | None = None
    message: str | None = None
    """Told to the model."""
    why: str | None = None
    """Told to people, in place of the condition."""
    share: Percent | None = None
    """The percentage of calls expected here."""

    @model_validator(mode="after")
    def _fits_route(self) -> Self:
        if self.hold and self.route not in ("hold", "confirm", "approve"):
            raise ValueError(f"`hold` does nothing with route {self.route}; use route hold, or remove it")
        if (self.approvers or self.quorum > 1) and self.route in ("run", "refuse"):
            raise ValueError(f"route {self.route} asks nobody; use route approve, or remove the approvers")
        return self


class EffectMapping(Section):
    """The effect as CEL over args, run and preview. Lists are flattened; absent and null arguments are skipped."""

    targets: MappedList = []
    recipients: MappedList = []
    links: MappedList = []
    tenant: Mapped | None = None
    account: Mapped | None = None
    count: Mapped | None = None
    amount: Mapped | None = None
    currency: Mapped | None = None
    """Of `amount`. The default is the policy's."""
    summary: Mapped | None = None
    uncertain: Mapped | None = None
    reason_code: Mapped | None = None
    justification: Mapped | None = None
    affected: dict[str, Mapped] = {}
    facts: dict[str, Mapped] = {}
    changes: dict[str, Mapped] = {}
    """Each gives `[before, after]`. A call that waited is decided again if they differ."""


class PreviewCall(Section):
    """A call to one of the MCP server's reads. Its result is `preview` in `effect`, `undo` and `undo_if`."""

    tool: str
    args: dict[str, BeforeCall] = {}


class UndoCall(Section):
    """A call to one of the MCP server's tools, with arguments as CEL over args, run, preview and result."""

    never_blank = ("when",)

    tool: str
    args: dict[str, AfterCall] = {}
    when: AfterCall | None = None
    """The call is left out unless this holds."""


class Rollout(Section):
    stage: Percent
    """The share of calls that the agent handles. The rest are refused as `holdout`."""
    by: Literal["account", "tenant", "run"] = "account"
    max_errors: Percent = Decimal(5)
    """The error rate, in percent, that a report must rule out before it calls the next stage justified."""
    shadow: bool = False


_ROLLOUT = BeforeValidator(
    _shadow_shorthand, json_schema_input_type=Rollout | Literal["shadow"] | dict[Literal["stage"], Literal["shadow"]]
)


class ReviewNotes(Section):
    """What `stayhand review` cannot compute, in your own words. It changes no decision."""

    offsets: str | None = None
    """What makes up for a wrong call that cannot be undone."""
    seen_by: str | None = None
    """Who sees its effect at once."""
    costs: str | None = None
    """What one wrong call costs, where that is not an amount or a count in its effect."""


class ToolRules(Section):
    never_blank = ("tiers", "route", "undo_if", "pinned")

    kind: Kind | None = None
    public: bool = False
    effect: EffectMapping | None = None
    preview: PreviewCall | None = None
    undo: Annotated[list[UndoCall], _many(UndoCall)] = []
    """The calls that take it back, in order."""
    undo_if: AtUndo | None = None
    """The undo refuses unless this holds. `now` is the preview's call, made again."""
    pinned: str | None = None
    """The hash of the MCP tool's definition, from `stayhand init --from-mcp`. If that changes, its calls ask."""
    fails_cleanly: bool | list[str] = False
    """For an MCP server's tool: its errors prove that nothing changed. All of them, or those that match these globs."""
    tiers: list[Tier] = []
    """The first match decides."""
    route: Route | None = None
    """Short for one tier."""
    hold: Duration | None = None
    limits: list[Limit] = []
    bulk: Count = 5
    """A call that touches more entities or recipients than this asks."""
    undo_for: Duration = UNDO_FOR
    undo_link: bool = False
    """Email the effect's contact a link with which to undo it."""
    agent_undo: Literal["run", "approve"] | None = None
    overdue_after: Duration = OVERDUE_AFTER
    tolerance: Annotated[str, AfterValidator(_tolerance)] = "0"
    """How far the amount may fall before it must be decided again: an amount, or a percentage."""
    reasons: Names = []
    """The reason codes that the agent may give."""
    expected_per_day: Amount | None = None
    rollout: Annotated[Rollout, _ROLLOUT] | None = None
    key: Names | None = None
    repeatable: bool | None = None
    idempotent: bool | None = None
    timeout: Duration | None = None
    secret: Names = []
    on_call: str | None = None
    """Who answers a page about this tool, if not the policy's `on_call`."""
    review: ReviewNotes = Field(default_factory=ReviewNotes)

    @model_validator(mode="after")
    def _one_way_to_route(self) -> Self:
        if self.tiers and (self.route or self.hold):
            raise ValueError("give either `tiers` or `route` and `hold`, not both")
        if self.hold and self.route not in (None, "hold", "confirm", "approve"):
            raise ValueError(f"`hold` does nothing with route {self.route}; use route hold, or remove it")
        return self


class Surface(Section):
    never_blank = ("tools", "reach", "recipients", "needs_grant")

    reach: Literal["account", "tenant"] | None = None
    needs_grant: bool = False
    recipients: Literal["known", "any"] = "any"
    tools: Names | None = None
    """The only tools that exist here. Globs are allowed."""


class Weights(Section):
    read: Amount = Decimal(0)
    undoable: Amount = Decimal("0.1")
    compensable: Amount = Decimal(7)
    final: Amount = Decimal(10)


class Budget(Section):
    never_blank = ("per_tenant",)

    per_run: Amount = Decimal(100)
    per_tenant: Amount | None = None
    within: Duration = DAY
    """The window of `per_tenant`."""
    weights: Weights = Field(default_factory=Weights)
    worth_per_point: Annotated[Amount, Field(gt=0)] = Decimal(50)


class Approvals(Section):
    expire_after: Duration = EXPIRE_AFTER
    per_person_per_day: Count | None = None
    per_group_per_day: Count | None = None
    unanswered_per_run: Count = 10
    groups: dict[str, Annotated[list[Name], Field(min_length=1), _many(str)]] = {}


class Document(Section):
    model_config = ConfigDict(title="stayhand policy")

    policy: str | None = None
    """The version recorded on every action."""
    sign_off: Names = []
    """The groups that must sign this exact content before it governs live calls."""
    on_call: str | None = None
    """Who answers a page, in your own words."""
    currency: Currency | None = None
    rates: dict[Currency, Annotated[Amount, Field(gt=0)]] = {}
    """What one unit of each other currency is worth in `currency`."""
    default: Route = "approve"
    """The route of compensable and final tools that have no tiers."""
    surfaces: dict[str, Surface] = {}
    known: Annotated[list[Annotated[str, AfterValidator(_one_party)]], _many(str)] = []
    """Recipients and hosts that are no strangers. `*` stands for part of one address."""
    known_from: Annotated[list[Annotated[str, _compiles("run", "facts")]], _many(str)] = []
    trust_request: bool = False
    budget: Budget = Field(default_factory=Budget)
    limits: list[Limit] = []
    """Counted across all tools that write."""
    approvals: Approvals = Field(default_factory=Approvals)
    tools: dict[str, ToolRules] = {}
    """By name or glob. An exact name wins, then the first glob that matches."""
