"""Getting each answer to the person, within Slack's three seconds however slow the ledger or Slack is."""

import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from threading import Thread
from typing import Any

from stayhand.ledger.store import Ledger
from stayhand.notify.slack import api, messages, modals
from stayhand.notify.slack.answers import Answer, answer
from stayhand.notify.slack.payloads import Interaction
from stayhand.settings import Settings, Slack

Reply = dict[str, Any] | None

_PATIENCE = 1.0  # seconds; the rest of the three is for the network, both ways
_WORKING = "Received. Waiting for the ledger…"
_NOT_OPENED = "Slack did not open the card. Press the button again."
_log = logging.getLogger("stayhand")


class Interactions:
    """The one handler behind HTTP and Socket Mode. It keeps nothing between deliveries."""

    def __init__(self, ledger: Ledger, settings: Settings, slack: Slack) -> None:
        self._ledger, self._settings = ledger, settings
        self.client = api.web_client(slack)

    def receive(self, asked: Interaction) -> Future[Reply]:
        """Returns at once, with what to acknowledge it with. The work may go on after that."""
        acknowledgement = Future[Reply]()
        acknowledgement.set_running_or_notify_cancel()  # a dropped connection must not cancel it
        # No pool, so a stop never queues behind slow clicks. No daemon, so what was acknowledged is finished at exit.
        Thread(target=self._serve, args=(asked, acknowledgement), name="stayhand-slack", daemon=False).start()
        return acknowledgement

    def _serve(self, asked: Interaction, acknowledgement: Future[Reply]) -> None:
        if asked.kind == "block_actions":
            acknowledgement.set_result(None)
            if asked.verb == "console":  # Slack reports clicks on links too
                return
        try:
            with ThreadPoolExecutor(1, "stayhand-slack") as pool:
                work = pool.submit(answer, self._ledger, self._settings, asked)
                if asked.kind == "block_actions":
                    self._after_click(asked, work)
                elif wait([work], _PATIENCE).done:
                    acknowledgement.set_result(_reply(asked, work.result()))
                else:
                    acknowledgement.set_result(_reply(asked, _WORKING))
                    time.sleep(_PATIENCE)  # or the acknowledgement could arrive last, and cover the answer
                    self._tell(asked, work.result())
        except Exception as error:
            _log.warning("stayhand: an answer did not reach Slack: %s", error)

    def _after_click(self, asked: Interaction, work: Future[Answer]) -> None:
        from slack_sdk.errors import SlackClientError

        if asked.verb != "open":
            return self._tell(asked, work.result())
        ready = wait([work], _PATIENCE).done
        if ready and isinstance(work.result(), str):
            return self._tell(asked, work.result())
        try:
            # A trigger lasts three seconds, so a slow card gets an empty modal to fill later.
            view = _as_modal(work.result() if ready else _WORKING)
            opened = self.client.views_open(trigger_id=asked.trigger, view=view)
            if not ready:
                self.client.views_update(view_id=opened["view"]["id"], view=_as_modal(work.result()))
        except (SlackClientError, OSError):
            self._tell(asked, _NOT_OPENED)
            raise
        return None

    def _tell(self, asked: Interaction, said: Answer) -> None:
        if asked.view_id:
            self.client.views_update(view_id=asked.view_id, view=_as_modal(said))
        else:
            api.respond(asked.response_url, messages.private(str(said)))


def _reply(asked: Interaction, said: Answer) -> Reply:
    if asked.kind == "command":
        return messages.private(str(said))
    return {"response_action": "update", "view": _as_modal(said)}


def _as_modal(said: Answer) -> modals.Modal:
    return modals.notice(said) if isinstance(said, str) else said
