"""Socket Mode: Slack's deliveries over a connection that we open, so no public address is needed."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread
from typing import Any

from pydantic import SecretStr

from stayhand.model.errors import BadInput
from stayhand.notify.slack.interactions import Interactions, Reply
from stayhand.notify.slack.payloads import parse

_log = logging.getLogger("stayhand")


@contextmanager
def listening(interactions: Interactions, app_token: SecretStr) -> Iterator[None]:
    from slack_sdk.socket_mode import SocketModeClient
    from slack_sdk.socket_mode.request import SocketModeRequest
    from slack_sdk.socket_mode.response import SocketModeResponse

    client = SocketModeClient(app_token.get_secret_value(), web_client=interactions.client)
    closing = Event()

    def on_request(_: Any, request: SocketModeRequest) -> None:
        def acknowledge(reply: Reply) -> None:
            client.send_socket_mode_response(SocketModeResponse(request.envelope_id, reply))

        try:
            asked = parse(request.payload)
        except BadInput:
            acknowledge(None)  # or Slack sends it again
        else:
            interactions.receive(asked).add_done_callback(lambda reply: acknowledge(reply.result()))

    def on_message(text: str) -> None:
        # When Slack asks for a new connection, the client reads it only once a read of the old one has timed out.
        # By default that takes all of the three seconds that a click has.
        old = client.current_session.sock if client.current_session else None
        if old and text.startswith("{") and json.loads(text).get("type") == "disconnect":
            old.settimeout(0.1)

    def connect() -> None:
        """The client reconnects by itself, but only once it has connected."""
        pause = 1
        while not closing.is_set():
            try:
                return client.connect()
            except Exception as error:
                _log.warning("stayhand: cannot connect to Slack, trying again in %d s: %s", pause, error)
            closing.wait(pause)
            pause = min(pause * 2, 60)
        return None

    client.on_message_listeners.append(on_message)
    client.socket_mode_request_listeners.append(on_request)
    Thread(target=connect, name="stayhand-slack", daemon=True).start()
    try:
        yield
    finally:
        closing.set()
        client.close()
