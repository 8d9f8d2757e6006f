"""What Slack sends, over either transport, reduced to the parts that are used."""

import json
from typing import Any, Literal

import msgspec

from stayhand.model.errors import BadInput


class Interaction(msgspec.Struct, frozen=True, kw_only=True):
    kind: Literal["command", "block_actions", "view_submission"]
    teams: frozenset[str]  # where it happened and where the user belongs, which differ in a shared channel
    user: str
    trigger: str  # one for each thing a person does, however often it is delivered
    verb: str  # a button's action id, a modal's callback id, or the slash command
    text: str = ""  # what was typed
    action_id: str = ""
    digest: str = ""  # of the card that was on show
    page: int = 0
    view_id: str = ""
    response_url: str = ""


def parse(payload: str | dict[str, Any]) -> Interaction:
    try:
        return msgspec.convert(_fields(json.loads(payload) if isinstance(payload, str) else payload), Interaction)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise BadInput("expected a click, a modal's submission or a slash command") from error


def _fields(payload: dict[str, Any]) -> dict[str, Any]:
    fields = {"trigger": payload["trigger_id"], "response_url": payload.get("response_url") or ""}
    if "command" in payload:
        who = {"teams": [payload["team_id"]], "user": payload["user_id"]}
        return fields | who | {"kind": "command", "verb": payload["command"], "text": payload.get("text", "")}
    user, view = payload["user"], payload.get("view") or {}
    teams = [(payload.get("team") or {}).get("id"), user.get("team_id")]
    fields |= {"kind": payload["type"], "teams": [*filter(None, teams)], "user": user["id"]}
    if payload["type"] == "view_submission":
        reason = view["state"]["values"].get("reason", {}).get("reason", {}).get("value")
        subject, fields["verb"], fields["text"] = view["private_metadata"], view["callback_id"], reason or ""
    else:
        subject, fields["verb"] = payload["actions"][0].get("value", "{}"), payload["actions"][0]["action_id"]
    return {**json.loads(subject), **fields, "view_id": view.get("id", "")}
