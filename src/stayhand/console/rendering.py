"""Templates, in which every value stays text."""

from datetime import datetime
from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from stayhand.model.instants import format_duration, to_datetime
from stayhand.model.text import sentence, shorten, visible


def _printed(value: object) -> object:
    # Applied to all that a template prints, so that no page can forget it.
    return value if isinstance(value, Markup) else visible("" if value is None else str(value), keep_lines=True)


def _moment(at: datetime | int | str) -> Markup:
    """In UTC. The page's script rewrites it in the reader's own zone."""
    when = to_datetime(at) if isinstance(at, int) else datetime.fromisoformat(at) if isinstance(at, str) else at
    return Markup('<time datetime="{}">{}</time>').format(when.isoformat(), f"{when:%Y-%m-%d %H:%M:%S} UTC")


_templates = Environment(
    loader=PackageLoader("stayhand.console"),
    autoescape=True,
    finalize=_printed,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(sentence=sentence, moment=_moment, duration=format_duration, shorten=shorten)


def render(request: Request, template: str, status: int = 200, **context: Any) -> HTMLResponse:
    """With a `person`, the page has the navigation and the stop button."""
    common = {
        "request": request,
        "root": _root(request),
        "csrf": getattr(request.state, "csrf", ""),
        "person": getattr(request.state, "person", None),
    }
    return HTMLResponse(_templates.get_template(template).render(common | context), status)


def is_refresh(request: Request) -> bool:
    """The page's script asked for it, so nobody has opened anything."""
    return "x-live" in request.headers


def redirect(request: Request, path: str) -> RedirectResponse:
    return RedirectResponse(_root(request) + path, 303)


def _root(request: Request) -> str:
    return str(request.scope.get("root_path", "")).rstrip("/")
