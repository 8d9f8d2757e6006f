"""`stayhand policy check`, `explain`, `schema` and `sign`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stayhand.cli.common import AsOption, GateOption, JsonOption, StoreOption, load_gate, open_operator, print_json
from stayhand.cli.policy_diff import diff, file_or_stored
from stayhand.cli.replay import has_default_ledger
from stayhand.model.errors import BadInput
from stayhand.model.money import digits
from stayhand.model.text import did_you_mean, sentence, visible
from stayhand.model.vocabulary import KINDS

if TYPE_CHECKING:
    from stayhand.evidence.trial import Trial
    from stayhand.policy.checking import Inventory
    from stayhand.policy.rules import Policy

PolicyFile = Annotated[Path, typer.Argument(metavar="FILE", help="The policy file.")]


def register(app: typer.Typer) -> None:
    group = typer.Typer(
        no_args_is_help=True, help="Check, explain, compare or sign policies, or print the JSON Schema."
    )
    for command in (check, explain, diff, sign, schema):
        group.command()(command)
    app.add_typer(group, name="policy")


def check(
    file: PolicyFile,
    gate: Annotated[str | None, typer.Option(metavar="MODULE:GATE", help="Compare with this gate's tools.")] = None,
    tools: Annotated[Path | None, typer.Option(metavar="FILE", help="Compare with a JSON list of tools.")] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find a policy's mistakes. Exits 1 if a check fails, and 2 if the file cannot be loaded."""
    from stayhand.policy import checking
    from stayhand.policy.budget import daily_allowance
    from stayhand.policy.loading import compile_policy, read_policy

    source = read_policy(file)
    policy = compile_policy(source)
    inventory = _inventory(policy, gate, tools, store)
    findings = [
        {"level": finding.level, "where": source.locate(finding.place), "message": finding.text}
        for finding in checking.check(policy, inventory)
    ]
    errors = sum(finding["level"] == "error" for finding in findings)
    workload = [
        {
            "group": group or None,
            "expected": digits(count),
            "allowed": daily_allowance(policy.document.approvals, group),
        }
        for group, count in sorted(checking.expected_approvals(policy, inventory).items(), reverse=True)
    ]
    origin = inventory and inventory.origin
    if as_json:
        print_json({"ok": not errors, "findings": findings, "approvals_per_day": workload, "tools_from": origin})
    else:
        lines = ["{level}: {where}: {message}".format(**finding) for finding in findings]
        for row in workload:
            allowed = "no allowance set" if row["allowed"] is None else f"{row['allowed']} allowed"
            lines.append(
                f"Approvals a day for {checking.whose(str(row['group'] or ''))}: {row['expected']}, {allowed}."
            )
        unchecked = "Tool names were not checked; pass --gate or --tools."
        lines.append(f"Tool names were checked against {origin}." if origin else unchecked)
        verdict = "failed" if errors else "ok"
        lines.append(f"{file}: {verdict} (errors: {errors}, warnings: {len(findings) - errors})")
        print("\n".join(map(visible, lines)))
    raise typer.Exit(1 if errors else 0)


def _inventory(policy: "Policy", gate: str | None, tools: Path | None, store: str | None) -> "Inventory | None":
    from stayhand.ledger import registry
    from stayhand.policy.checking import read_tool_list, seen_in_ledger

    if gate and tools:
        raise BadInput("give --gate or --tools, not both")
    if gate:
        from stayhand.evidence.review import inventory_of

        return inventory_of(load_gate(gate, store))
    if tools:
        return read_tool_list(tools)
    if not store and not has_default_ledger():
        return None  # checking a file must not create a ledger
    with open_operator(store) as operator:
        return seen_in_ledger(policy, operator.ledger.read(registry.tools_seen))


def _call_option(name: str, words: str, metavar: str = "TEXT") -> Any:
    return typer.Option(name, help=words, metavar=metavar, rich_help_panel="Try one call")


def explain(
    file: PolicyFile,
    tool: Annotated[str | None, typer.Argument(help="Explain only this tool.")] = None,
    args: Annotated[str | None, _call_option("--args", "The call's arguments.", "JSON")] = None,
    kind: Annotated[str | None, _call_option("--kind", "The kind that its code declares, or unclassified.")] = None,
    facts: Annotated[str | None, _call_option("--facts", "The facts that its preview finds.", "JSON")] = None,
    amount: Annotated[str | None, _call_option("--amount", "Its amount, as in 40 or '40 EUR'.")] = None,
    count: Annotated[int | None, _call_option("--count", "How many items it touches.", "N")] = None,
    targets: Annotated[list[str] | None, _call_option("--target", "What it touches. Repeatable.")] = None,
    recipients: Annotated[list[str] | None, _call_option("--recipient", "Whom it reaches. Repeatable.")] = None,
    owner: Annotated[str | None, _call_option("--owner", "Whose record it touches. Default: --account.")] = None,
    account: Annotated[str | None, _call_option("--account", "The run's account.")] = None,
    surface: Annotated[str | None, _call_option("--surface", "The run's surface.")] = None,
    actor: Annotated[str | None, _call_option("--actor", "The run's actor.")] = None,
    roles: Annotated[list[str] | None, _call_option("--role", "A role of the actor. Repeatable.")] = None,
    known: Annotated[list[str] | None, _call_option("--known", "Someone the run knows. Repeatable.")] = None,
    request: Annotated[str | None, _call_option("--request", "The requester's own words.")] = None,
    run_facts: Annotated[str | None, _call_option("--run-facts", "The run's facts.", "JSON")] = None,
    grant: Annotated[str | None, _call_option("--grant", "The ticket of the run's grant.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Say what a policy does in plain words, or what one call would get and why."""
    from stayhand.policy import explaining
    from stayhand.policy.loading import load_policy

    policy = load_policy(file)
    of_call = (args, kind, facts, amount, count, targets, recipients, owner)
    if all(option is None for option in (*of_call, account, surface, actor, roles, known, request, run_facts, grant)):
        sections = explaining.explain(policy, tool)
        return print_json(sections) if as_json else _print_sections(sections)

    from stayhand.evidence.trial import UNCLASSIFIED, read_amount, try_call
    from stayhand.model.effect import Effect

    if tool is None:
        raise BadInput(f"name the tool to try, as in: stayhand policy explain {file} TOOL --args '{{}}'")
    if kind not in (None, *KINDS, UNCLASSIFIED):
        raise BadInput(f"there is no kind `{kind}`; {did_you_mean(str(kind), [*KINDS, UNCLASSIFIED])}")
    effect = Effect(
        facts=_json_object("--facts", facts),
        amount=None if amount is None else read_amount(amount, policy),
        count=count,
        targets=targets or [],
        recipients=recipients or [],
        account=owner,
    )
    run = {"account": account, "surface": surface, "actor": actor, "roles": roles, "known": known, "request": request}
    run_fields = {**run, "facts": _json_object("--run-facts", run_facts)}
    trial = try_call(policy, tool, _json_object("--args", args), effect=effect, run=run_fields, kind=kind, ticket=grant)
    return print_json(trial) if as_json else _print_trial(trial)


def _json_object(option: str, text: str | None) -> dict[str, Any]:
    try:
        value = json.loads("{}" if text is None else text)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise BadInput(f"""{option} takes a JSON object, as in '{{"name": "value"}}'""")
    return value


def _print_trial(trial: "Trial") -> None:
    width = max((len(tier.name) for tier in trial.tiers), default=0)
    details = [f"Kind: {trial.kind}", f"Blast radius: {digits(trial.radius)}"] if trial.radius else []
    details += [f"Code: {trial.code}"] if trial.code else []
    details += [f"Strangers: {', '.join(trial.strangers)}"] if trial.strangers else []
    _print_sections(
        {
            trial.tool: [trial.summary, *details],
            "Why": [sentence(reason) for reason in trial.why],
            "Tiers": [f"{t.verdict:<11}  {t.name:<{width}}  {t.when or '(any other call)'}" for t in trial.tiers],
            "Assumed": trial.assumed,
        }
    )


def _print_sections(sections: dict[str, list[str]]) -> None:
    blocks = ["\n  ".join(map(visible, [heading, *lines])) for heading, lines in sections.items() if lines]
    print("\n\n".join(blocks))


def sign(
    file: Annotated[str, typer.Argument(metavar="FILE", help="The policy file, or the hash that a refusal gave.")],
    name: AsOption = None,
    group: Annotated[str | None, typer.Option(help="The group to sign for, if you are in more than one.")] = None,
    gate: GateOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Record that you agree to this exact content. Exits 1 if you may not sign it."""
    from stayhand.ledger.session import EVERYTHING
    from stayhand.oversight import signing

    policy = file_or_stored(file, store)
    with open_operator(store, name) as operator:
        by = operator.name
        signed = operator.ledger.transact(EVERYTHING, lambda s: signing.sign(s, policy, by, group, gate, "cli"))
    if as_json:
        return print_json({"policy": policy.version, "hash": policy.hash, "by": by, **signed._asdict()})
    what = f"{policy.version or 'the policy'} ({policy.hash}) for {signed.group}"
    print(visible(f"{by} {'signed' if signed.new else 'had already signed'} {what}."))
    where = f" for {', '.join(signed.gates)}" if signed.gates else ""
    rest = f"Still to sign: {', '.join(signed.missing)}." if signed.missing else f"It has every signature{where}."
    return print(visible(rest))


def schema() -> None:
    """Print the JSON Schema of a policy file, for editors."""
    from stayhand.documents.json_schema import json_schema
    from stayhand.policy.schema import Document

    print_json(json_schema(Document))
