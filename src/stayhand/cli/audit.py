"""`audit verify`, `audit export` and `audit reconstruct`."""

import json
from datetime import datetime
from typing import Annotated, Any

import typer

from stayhand.cli.common import (
    GateOption,
    JsonOption,
    StoreOption,
    TenantOption,
    checked_name,
    open_operator,
    print_json,
)
from stayhand.cli.screen import call_text, say
from stayhand.model.errors import Error
from stayhand.model.text import shorten

_INDENT = " " * 10
_UNTOLD = {"status", "kind", "by", "at", "tier", "meter"}


def register(app: typer.Typer) -> None:
    audit = typer.Typer(no_args_is_help=True, help="Check, export and retell the history.")
    for command in (verify, export, reconstruct):
        audit.command()(command)
    app.add_typer(audit, name="audit")


def verify(
    head: Annotated[str | None, typer.Option(metavar="LINK:HASH", help="The head that an earlier check gave.")] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check that nothing in the record was edited, deleted or moved."""
    with open_operator(store) as operator:
        found, ledger = operator.audit.verify(head), operator.ledger.driver.name
    if as_json:
        print_json({"ok": not found.problems, **found._asdict()})
    elif found.problems:
        say(f"The record has been tampered with or damaged: {ledger}", "bold red")
        for problem in found.problems:
            say(problem, label="  - ")
    elif not found.links:
        say(f"There is no history to check in {ledger}")
    else:
        say(f"Intact: {found.links:,} links{', the saved head among them' if head else ''}, in {ledger}", "bold")
        say("Keep this head elsewhere. Given as --head, it shows a cut or rebuilt chain.")
        print(found.head)
    raise typer.Exit(bool(found.problems))


def export(
    store: StoreOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="It is JSON Lines either way.")] = False,
) -> None:
    """Print the whole chain as JSON Lines, exactly as it was hashed."""
    with open_operator(store) as operator:
        operator.audit.export(_print_row)


def _print_row(row: dict[str, Any]) -> None:
    """It runs inside a read of the ledger, so a fault of the output must not pass for one of the ledger."""
    try:
        print(json.dumps(row))
    except BrokenPipeError:
        raise typer.Exit(1) from None
    except OSError as error:
        raise Error(f"the export is incomplete: {error}") from None


def reconstruct(
    run: Annotated[str, typer.Argument(callback=checked_name, help="The run's id.")],
    gate: GateOption = None,
    tenant: TenantOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Retell a run: what was asked, who decided, and what happened."""
    with open_operator(store) as operator:
        story = operator.audit.reconstruct(run, gate=gate, tenant=tenant)
    if as_json:
        return print_json(story)
    say(f"Run {run}", "bold")
    for line in dict.fromkeys(line for action in story["actions"] for line in _context(action)):
        say(line, label="  ")
    untold, day = {action["id"]: action for action in story["actions"]}, None
    for event in story["timeline"]:
        at = datetime.fromisoformat(event["at"])
        if day != at.date():
            day = at.date()
            say()
            say(f"{day} (UTC)", "bold")
        _print_event(event, f"{at:%H:%M:%S}  ", untold.pop(event["action"], None))
    return None


def _context(action: dict[str, Any]) -> list[str]:
    run = action["run"]
    about = {"gate": action["gate"]} | {name: run.get(name) for name in ("tenant", "account", "surface", "actor")}
    lines = [", ".join(f"{name} {value}" for name, value in about.items() if value)]
    if action["policy_hash"]:
        lines.append(f"policy {action['policy_version'] or '(no version)'}, hash {action['policy_hash']}")
    return lines + ([f"they asked: {shorten(run['request'], 500)}"] if run.get("request") else [])


def _print_event(event: dict[str, Any], time: str, new_action: dict[str, Any] | None) -> None:
    """An action's first event also says what it is, and why it went the way it did."""
    who = "".join(f" {word} {event[word]}" for word in ("by", "via") if event[word])
    say("  ".join(filter(None, [event["action"], event["event"].replace("_", " ") + who])), label=time)
    details = {name: value for name, value in event["detail"].items() if name not in _UNTOLD}
    why = details.pop("why", [])
    if new_action:
        call = "(erased)" if new_action["erased"] else call_text(new_action["tool"], new_action["arguments"])
        for line in filter(None, [new_action["effect"].get("summary"), call]):
            say(shorten(line, 500), label=_INDENT)
    if why and (new_action or event["event"] in ("refused", "awaiting_approval")):
        details = {"why": "; ".join(why), **details}
    for name, value in details.items():
        say(shorten(f"{name}: {value}", 500), "dim", label=_INDENT)
