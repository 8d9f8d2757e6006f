"""Slack on loopback: the Web API, a Socket Mode connection, and people who click. It refuses what Slack refuses."""

import hashlib
import hmac
import itertools
import json
import queue
import threading
import time
from collections import defaultdict
from contextlib import suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode

import httpx
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from tests import waiting

TEAM, BOT_TOKEN, APP_TOKEN, SECRET = "T1", "xoxb-test", "xapp-test", "signing-secret"
DEADLINE = 3  # seconds, for an acknowledgement and for a trigger


class Refused(Exception):
    pass


def require(condition, error="invalid_blocks"):
    if not condition:
        raise Refused(error)


eventually = partial(waiting.eventually, patience=30)


def parts(value, *types):
    """Every object of these types, however deep."""
    if isinstance(value, dict):
        return [value] * (value.get("type") in types) + parts(list(value.values()), *types)
    return [part for item in value for part in parts(item, *types)] if isinstance(value, list) else []


def words(surface):
    """What a person reads."""
    text = "\n".join(part["text"] for part in parts(surface["blocks"], "plain_text", "mrkdwn"))
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def buttons(surface):
    return {button["text"]["text"]: button for button in parts(surface["blocks"], "button")}


def check_text(text, most, types=("plain_text",)):
    require(text["type"] in types and 1 <= len(text["text"].encode("utf-16-le")) // 2 <= most)


def check_blocks(blocks, most):
    require(1 <= len(blocks) <= most)
    for text in parts(blocks, "plain_text", "mrkdwn"):
        check_text(text, 3000, ("plain_text", "mrkdwn"))
    for header in parts(blocks, "header"):
        check_text(header["text"], 150)
    for section in parts(blocks, "section"):
        require(("text" in section or section.get("fields")) and len(section.get("fields", [])) <= 10)
        for field in section.get("fields", []):
            check_text(field, 2000, ("plain_text", "mrkdwn"))
    for group in parts(blocks, "actions", "context"):
        ids = [element["action_id"] for element in group["elements"] if "action_id" in element]
        require(1 <= len(group["elements"]) <= (25 if group["type"] == "actions" else 10) and len(set(ids)) == len(ids))
    for button in parts(blocks, "button"):
        check_text(button["text"], 75)
        require(len(button["value"]) <= 2000 and len(button["action_id"]) <= 255 and len(button.get("url", "")) <= 3000)


def check_message(message):
    check_blocks(message["blocks"], 50)
    require(len(message["text"]) <= 4000, "msg_too_long")
    require(len(json.dumps(message["blocks"], ensure_ascii=False)) <= 12_000, "msg_blocks_too_long")


def check_view(view):
    check_blocks(view["blocks"], 100)
    for name in {"title", "close", "submit"} & set(view):
        check_text(view[name], 24)
    require(len(view.get("private_metadata", "")) <= 3000 and ("submit" in view or not parts(view, "input")))
    require(len(json.dumps(view, ensure_ascii=False).encode()) <= 250_000, "view_too_large")


def signed(body, secret=SECRET, age=0):
    timestamp = str(int(time.time()) - age)
    signature = hmac.new(secret.encode(), f"v0:{timestamp}:{body}".encode(), hashlib.sha256).hexdigest()
    return {
        "X-Slack-Request-Timestamp": timestamp,
        "X-Slack-Signature": f"v0={signature}",
        "Content-Type": "application/x-www-form-urlencoded",
    }


def form(payload):
    return urlencode(payload if "command" in payload else {"payload": json.dumps(payload)})


class MockSlack:
    def __init__(self):
        self.messages, self.views, self.private = {}, {}, defaultdict(list)
        self.calls, self.refusals = [], []
        self.troubles = defaultdict(list)  # by method: (status, error) for its next calls
        self.request_url = self.connection = None
        self._triggers, self._responders, self._acknowledgements = {}, {}, defaultdict(queue.Queue)
        self._numbers = itertools.count(1)
        self._http = httpx.Client(trust_env=False, timeout=DEADLINE)
        self._web = ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (Handler,), {"slack": self}))
        self._sockets = serve(self._on_connection, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._web.server_port}"
        threading.Thread(target=self._web.serve_forever, args=(0.01,), daemon=True).start()
        threading.Thread(target=self._sockets.serve_forever, daemon=True).start()

    def close(self):
        self._web.shutdown()
        self._web.server_close()
        self._sockets.shutdown()
        self._http.close()

    # What people do. Each gives a payload, to deliver once or several times.

    def click(self, user, surface, label, team=TEAM, home=TEAM):
        button = buttons(surface)[label]
        where = {"view": surface} if surface.get("type") == "modal" else {"response_url": self._response_url(user)}
        pressed = {name: button[name] for name in ("type", "action_id", "value")}
        return self._interaction("block_actions", user, team, home) | where | {"actions": [pressed]}

    def submit(self, user, view, **typed):
        assert "submit" in view
        values = {
            block["block_id"]: {block["element"]["action_id"]: {"value": typed.get(block["block_id"])}}
            for block in parts(view, "input")
        }
        return self._interaction("view_submission", user, TEAM, TEAM) | {"view": view | {"state": {"values": values}}}

    def command(self, user, text, team=TEAM):
        ids = {"trigger_id": self._trigger(user), "response_url": self._response_url(user)}
        return {"command": "/stayhand", "text": text, "user_id": user, "team_id": team, **ids}

    def deliver(self, payload):
        """Raises unless it is acknowledged in time."""
        reply = self._over_http(payload) if self.request_url else self._over_socket(payload)
        if reply and "command" in payload:
            self._tell(payload["user_id"], reply)
        elif reply:
            assert (payload["type"], reply["response_action"]) == ("view_submission", "update")
            self._show(payload["user"]["id"], reply["view"])

    def post(self, body, headers):
        return self._http.post(self.request_url, content=body, headers=headers)

    def _over_http(self, payload):
        response = self.post(form(payload), signed(form(payload)))
        assert response.status_code == 200, response.text
        return response.json() if response.content else None

    def _over_socket(self, payload):
        envelope, kind = f"e{next(self._numbers)}", "slash_commands" if "command" in payload else "interactive"
        answers = self._acknowledgements[envelope]
        self.connection.send(json.dumps({"envelope_id": envelope, "type": kind, "payload": payload}))
        return answers.get(timeout=DEADLINE).get("payload")

    def _on_connection(self, connection):
        connection.send(json.dumps({"type": "hello"}))
        self.connection = connection
        with suppress(ConnectionClosed):
            for text in connection:
                self._acknowledgements[json.loads(text)["envelope_id"]].put(json.loads(text))

    def _interaction(self, kind, user, team, home):
        who = {"team": {"id": team}, "user": {"id": user, "team_id": home}}
        return {"type": kind, "trigger_id": self._trigger(user), **who}

    def _trigger(self, user):
        self._triggers[trigger := f"1.2.{next(self._numbers)}"] = (user, time.monotonic())
        return trigger

    def _response_url(self, user):
        self._responders[name := f"respond{next(self._numbers)}"] = [user] * 5
        return f"{self.url}/{name}"

    def _show(self, user, view):
        check_view(view)
        self.views[user] = view | {"id": f"V{user}"}
        return {"view": self.views[user]}

    def _tell(self, user, message):
        check_message(message)
        assert (message["response_type"], message["replace_original"]) == ("ephemeral", False)
        self.private[user].append(words(message))

    # The Web API.

    def call(self, method, token, arguments):
        if method in self._responders:
            require(self._responders[method], "used_url")
            self._tell(self._responders[method].pop(), arguments)
            return {}
        require(token == f"Bearer {APP_TOKEN if method == 'apps.connections.open' else BOT_TOKEN}", "invalid_auth")
        return getattr(self, "_" + method.replace(".", "_").lower())(**arguments)

    def _apps_connections_open(self):
        return {"url": f"ws://127.0.0.1:{self._sockets.socket.getsockname()[1]}/link?ticket=1"}

    def _chat_postmessage(self, channel, **message):
        require(channel in ("C1", "#approvals"), "channel_not_found")
        check_message(message)
        self.messages[ts := f"1.{next(self._numbers):06}"] = message
        return {"channel": "C1", "ts": ts}

    def _chat_update(self, channel, ts, **message):
        require(channel == "C1", "channel_not_found")
        require(ts in self.messages, "message_not_found")
        check_message(message)
        self.messages[ts] = message
        return {}

    def _views_open(self, trigger_id, view):
        require(trigger_id in self._triggers, "exchanged_trigger_id")
        user, made_at = self._triggers.pop(trigger_id)
        require(time.monotonic() - made_at <= DEADLINE, "expired_trigger_id")
        return self._show(user, view)

    def _views_update(self, view_id, view):
        require(view_id[1:] in self.views, "not_found")
        return self._show(view_id[1:], view)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, method = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode(), self.path.split("/")[-1]
        arguments = json.loads(body) if "json" in (self.headers["Content-Type"] or "") else dict(parse_qsl(body))
        self.slack.calls.append(method)
        if self.slack.troubles[method]:
            status, error = self.slack.troubles[method].pop(0)
            return self.reply(status, {"ok": False, "error": error} if error else "<html>Bad gateway</html>")
        try:
            return self.reply(200, {"ok": True, **self.slack.call(method, self.headers["Authorization"], arguments)})
        except Refused as refused:
            self.slack.refusals.append(str(refused))
            return self.reply(200, {"ok": False, "error": str(refused)})

    def reply(self, status, answer):
        self.send_response(status)
        if status == 429:
            self.send_header("retry-after", "30")
        self.end_headers()
        self.wfile.write((answer if isinstance(answer, str) else json.dumps(answer)).encode())

    def log_message(self, *_):
        pass
