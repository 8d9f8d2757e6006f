"""Block Kit's parts, kept within Slack's limits. Text from outside is only ever `plain_text`."""

import html
import json
import re
from collections.abc import Iterator
from typing import Any

Block = dict[str, Any]

SECTION = 3000
_MARK = 40  # room to say how much was cut


def plain(text: str, most: int = SECTION) -> Block:
    """Cut to `most` bytes as sent, which is within a limit however Slack counts characters."""
    if not fits(text, most):
        head = _head(text, most - _MARK)
        text = f"{head}… ({len(text) - len(head):,} more characters)"
    return {"type": "plain_text", "text": _escaped(text), "emoji": False}


def fits(text: str, most: int) -> bool:
    return len(text) <= most and len(_escaped(text).encode()) <= most


def pieces(text: str) -> Iterator[str]:
    """The whole text, in parts that each fit a section."""
    start = 0
    while start < len(text):
        piece = _head(text[start : start + SECTION], SECTION)
        start += len(piece)
        yield piece


def markup(text: str) -> Block:
    """For our own words only."""
    return {"type": "mrkdwn", "text": text, "verbatim": True}


def section(text: str, most: int = SECTION) -> Block:
    return {"type": "section", "text": plain(text, most)}


def heading(label: str) -> Block:
    """A block of its own, so that no value can pass for a label."""
    return context(markup(f"*{label}*"))


def context(*elements: Block) -> Block:
    return {"type": "context", "elements": list(elements)}


def button(label: str, verb: str, style: str = "", **subject: str | int) -> Block:
    """It carries all that its click needs, so it outlives this process."""
    made = {"type": "button", "text": plain(label), "action_id": verb, "value": json.dumps(subject)}
    return made | ({"style": style} if style else {})


def console_button(public_url: str | None, action_id: str) -> list[Block]:
    url = f"{public_url}/actions/{action_id}"
    return [button("Open in the console", "console") | {"url": url}] if public_url else []


def actions(*buttons: Block) -> list[Block]:
    return [{"type": "actions", "elements": list(buttons)}] if buttons else []


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)


def _head(text: str, most: int) -> str:
    cut = _escaped(text[:most]).encode()[:most].decode(errors="ignore")
    return html.unescape(re.sub(r"&[a-z]*\Z", "", cut))
