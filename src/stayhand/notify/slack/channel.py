"""Posting to one Slack channel, and keeping each post up to date."""

from stayhand.notify.channel import Notice, Undelivered
from stayhand.notify.slack import api, messages
from stayhand.settings import Settings

_ADVICE = {
    "not_in_channel": "invite the app to the channel",
    "channel_not_found": "check its id, and invite the app to it",
    "invalid_auth": "check slack.bot_token",
    "missing_scope": "the app needs chat:write",
}
# No later try would work, and a new question must not wait for one. An old post's buttons act on the present state.
_PAST_EDITING = ("message_not_found", "edit_window_closed", "cant_update_message")


class SlackChannel:
    def __init__(self, settings: Settings, channel: str) -> None:
        assert settings.slack is not None  # settings refuse a Slack destination without it
        self._client, self._channel, self._public_url = api.web_client(settings.slack), channel, settings.public_url

    def send(self, notice: Notice) -> str | None:
        from slack_sdk.errors import SlackApiError

        try:
            return self._send(notice)
        except SlackApiError as error:
            response = error.response
            if response.status_code == 429:
                raise Undelivered("Slack is rate limiting", retry_after=int(response.headers["Retry-After"])) from None
            code = response["error"] if response.status_code == 200 else f"HTTP {response.status_code}"
            raise Undelivered(
                f"Slack answered {code!s:.60}" + (f"; {_ADVICE[code]}" if code in _ADVICE else "")
            ) from None
        except OSError as error:
            raise Undelivered(f"cannot reach Slack: {error}") from None

    def _send(self, notice: Notice) -> str | None:
        card = notice.card
        if notice.event == "page" or card is None:
            title = "Many calls were refused" if notice.event == "refusals" else "stayhand needs a person"
            self._post(messages.page(title, notice.text, card.id if card else None, self._public_url))
            return None
        message = messages.about(card, self._public_url)
        if notice.event in ("refusal", "settled"):
            self._post(message)
            return None
        if notice.reference and notice.event == "update":
            self._update(notice.reference, message)
            return notice.reference
        if notice.reference:  # an edit alerts nobody, so a new question gets a new message
            self._update(notice.reference, messages.moved(card.id))
        return self._post(message)

    def _post(self, message: messages.Message) -> str:
        posted = self._client.chat_postMessage(channel=self._channel, unfurl_links=False, unfurl_media=False, **message)
        return f"{posted['channel']} {posted['ts']}"  # an update needs the channel's id, even if we were given its name

    def _update(self, reference: str, message: messages.Message) -> None:
        from slack_sdk.errors import SlackApiError

        channel, ts = reference.split()
        try:
            self._client.chat_update(channel=channel, ts=ts, **message)
        except SlackApiError as error:
            if error.response.get("error") not in _PAST_EDITING:
                raise
