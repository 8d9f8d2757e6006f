"""The report, for the viewer's own tenants."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from markupsafe import Markup

from stayhand.console.access import SignedIn
from stayhand.console.rendering import render
from stayhand.evidence.report import build, page, spreadsheet
from stayhand.evidence.report.period import period
from stayhand.ledger.tallies import Scope
from stayhand.model.text import identifier

router = APIRouter()


@router.get("/report")
def report(
    request: Request,
    person: SignedIn,
    since: str = "30d",
    until: str = "",
    gate: str = "",
    tool: str = "",
    tenant: str = "",
    download: Literal["html", "csv"] | None = None,
) -> Response:
    typed = {"since": since, "until": until, "gate": gate, "tool": tool, "tenant": tenant}
    given = {name: identifier(text.strip(), f"`{name}`") for name, text in typed.items() if text.strip()}
    tenants = person.member.tenants
    if "tenant" in given:  # someone else's looks the same as one with no actions
        tenants = [given["tenant"]] if person.member.reaches(given["tenant"]) else []
    start, end = period(given.get("since"), given.get("until"), person.ledger.read(lambda session: session.now))
    made = build(person.ledger, Scope(start, end, given.get("gate"), given.get("tool"), tenants))
    if download is None:
        return render(request, "report.html", person=person, typed=typed, report=Markup(page.body(made)))
    content = page.as_html({"": made}).encode() if download == "html" else spreadsheet.as_csv(made)
    saved_as = {"Content-Disposition": f'attachment; filename="stayhand-report.{download}"'}
    return Response(content, headers=saved_as, media_type=f"text/{download}")
