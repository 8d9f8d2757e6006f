"""Notices through Apprise: PagerDuty, ntfy and the rest."""

from stayhand.notify.channel import Notice, Undelivered
from stayhand.notify.wording import words
from stayhand.settings.destinations import apprise_for

# Apprise turns these into each service's own severity.
_URGENCY = {"page": "failure", "approval": "warning", "refusal": "warning"}
# Chat services read @everyone, <!channel> and [text](url) in what they are given as plain text.
_INERT = str.maketrans("@<>[]", "\uff20\u2039\u203a()")


class AppriseChannel:
    def __init__(self, url: str) -> None:
        self._url = url

    def send(self, notice: Notice) -> None:
        title, body = (_inert(text, notice.link) for text in words(notice))
        with apprise_for(self._url) as services:
            if not services.notify(body, title, _URGENCY.get(notice.event, "info"), body_format="text"):
                raise Undelivered("the service refused it or could not be reached")


def _inert(text: str, link: str | None) -> str:
    ours = link if link and text.endswith(link) else ""
    return text.removesuffix(ours).translate(_INERT) + ours
