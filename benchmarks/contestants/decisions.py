"""What a person can do, from Python, the command line, the console and its API."""

import subprocess
import sys
from functools import partial
from typing import NamedTuple

from benchmarks.contestant import Contestant, expect, stopwatch
from benchmarks.contestants.processes import command
from benchmarks.contestants.shop import Shop, happened, lose_the_answer

DOORS = ["Python", "command line", "console", "API"]

OTHERS = ["the console's report page", "signing in with a password", "a drill, until the gate sees the stop"]


class Decision(NamedTuple):
    """Made about a new call of `tool`. In its three spellings, `ID`, `RUN` and `DIGEST` are that call's."""

    tool: str
    python: object
    words: str
    console: tuple
    api: tuple
    leaves: str | None = None  # the call's status, once a worker has looked; with none, the answer must name it
    did: tuple = ()


def _on_a_card(verb, tool, leaves, *did, words="", form=None, **fields):
    def python(person, outcome):
        return getattr(person, verb)(outcome.id, **fields)

    path, digest = f"POST /actions/ID/{verb}", {"digest": "DIGEST"} if verb == "approve" else {}
    return Decision(tool, python, f"{verb} ID {words}", (path, form or digest), (path, fields or digest), leaves, did)


_RUN = {"gate": "shop", "tenant": "default"}
DECISIONS = {
    "list what waits": Decision(
        "ask",
        lambda person, outcome: [card.id for card in person.actions(status="awaiting_approval")],
        "list",
        ("GET /", {}),
        ("GET /actions", {"status": "awaiting_approval"}),
    ),
    "show": Decision(
        "ask",
        lambda person, outcome: str(person.show(outcome.id)),
        "show ID",
        ("GET /actions/ID", {}),
        ("POST /actions/ID/open", {}),
    ),
    "retell a run": Decision(
        "ask",
        lambda person, outcome: person.timeline(outcome.run_id),
        "audit reconstruct RUN",
        ("GET /run", {"id": "RUN", **_RUN}),
        ("GET /runs/timeline", {"run": "RUN"}),
    ),
    "approve": _on_a_card("approve", "ask", "done", "did"),
    "reject": _on_a_card("reject", "ask", "rejected"),
    "edit": _on_a_card(
        "edit", "ask", "superseded", words="note=x", form={"argument:note": "x"}, arguments={"note": "x"}
    ),
    "cancel": _on_a_card("cancel", "hold", "cancelled"),
    "undo": _on_a_card("undo", "change", "undone", "did", "undid"),
    "undo a run": Decision(
        "change",
        lambda person, outcome: person.undo_run(outcome.run_id),
        "undo --run RUN",
        ("POST /run/undo", {"id": "RUN", **_RUN}),
        ("POST /runs/undo", {"run": "RUN"}),
        "undone",
        ("did", "undid"),
    ),
    "resolve": _on_a_card(
        "resolve", "lost", "done", "did", words="--happened", form={"happened": "yes"}, happened=True
    ),
    "stop": Decision("hold", lambda person, _: person.stop(), "stop", ("POST /stop", {}), ("POST /stop", {}), "held"),
    "resume": Decision(
        "hold", lambda person, _: person.resume(), "resume", ("POST /resume", {}), ("POST /resume", {}), "held"
    ),
}


def web_client(ledger):
    """A kept connection to a real `stayhand console`, with a session and a token. Gives it, and the form's secret."""
    import httpx2

    from stayhand.console import access
    from stayhand.ledger import tokens, users
    from stayhand.model.instants import DAY
    from stayhand.oversight.people import API, SESSION
    from tests.postgres_server import free_port

    def sign_in(session):
        users.save(session, users.User("maria", None, "admin", None))
        return [tokens.issue(session, purpose, "maria", session.now + DAY) for purpose in (SESSION, API)]

    (cookie, token), port = ledger.transact(None, sign_in), free_port()
    console = subprocess.Popen([sys.executable, "-m", "stayhand", "console", f"--port={port}"], stdout=subprocess.PIPE)
    console.stdout.readline()  # it speaks once it is listening
    credentials = {
        "headers": {"Authorization": f"Bearer {token}"},
        "cookies": {access.cookie_name(SESSION, port): cookie},
    }
    client = httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60, **credentials)
    client.console = console  # or its pipe would close
    return client, access.derived(cookie, "csrf")


def through(store, door):
    shop = Shop(store)
    shop.declare("lost", "final", lose_the_answer)
    gate, person = shop.gate, shop.person
    client, csrf = web_client(gate.ledger) if door in ("console", "API") else (None, None)

    def make(decision, outcome):
        def filled(text):
            names = {"ID": outcome.id, "RUN": outcome.run_id, "DIGEST": outcome.digest}
            return names.get(text, text.replace("/ID", f"/{outcome.id}")) if isinstance(text, str) else text

        if door == "Python":
            return stopwatch(decision.python, person, outcome)
        if door == "command line":
            return command(*map(filled, decision.words.split()))
        request, fields = decision.api if door == "API" else decision.console
        (method, path), fields = filled(request).split(), {name: filled(value) for name, value in fields.items()}
        body = {"json": fields} if door == "API" else {"data": fields | {"csrf": csrf}}
        path, body = "/api/v1" * (door == "API") + path, {"params": fields} if method == "GET" else body
        seconds, response = stopwatch(client.request, method, path, follow_redirects=True, **body)
        return seconds, response.raise_for_status().text

    def use(name, key, text):
        decision = DECISIONS[name]
        with gate.run(id=key):
            outcome = gate.call(decision.tool, {"key": key, "note": text})
        if name == "resume":
            person.stop()
        seconds, answer = make(decision, outcome)
        expect(len(person.switches()), int(name == "stop"))
        if name == "stop":
            person.resume()
        gate.work()
        if decision.leaves:
            expect((gate.outcome(outcome.id).status, happened(key)), (decision.leaves, [*decision.did]))
        else:
            expect(outcome.id in str(answer), True)
        if name == "edit":
            expect(shop.newest("ask").call.arguments["note"], "x")
        person.undo_run(key)  # so that what waits does not pile up
        return seconds

    return Contestant(features={name: partial(use, name) for name in DECISIONS})


def others(store):
    """The report page, a sign-in by password, and a drill that a worker in this process answers."""
    from stayhand.console.passwords import hash_password
    from stayhand.ledger import users
    from stayhand.oversight.drill import drill

    shop, password = Shop(store), "correct horse battery"
    omar = users.User("omar", hash_password(password), "approver", None)
    shop.gate.ledger.transact(None, lambda session: users.save(session, omar))
    (client, _), (stranger, _) = web_client(shop.gate.ledger), web_client(shop.gate.ledger)
    shop.gate.start()

    def report(key, text):
        with shop.gate.run(id=key):
            shop.gate.call("change", {"key": key, "note": text}).unwrap()
        seconds, response = stopwatch(client.get, "/report")
        expect("change" in response.raise_for_status().text, True)
        return seconds

    def sign_in(key, text):
        stranger.cookies.clear()
        seconds, _ = stopwatch(stranger.post, "/signin", data={"name": "omar", "password": password})
        expect("omar" in stranger.get("/").raise_for_status().text, True)
        return seconds

    def time_a_stop(key, text):
        drilled = drill(shop.person)
        expect(drilled.failure, None)
        return drilled.seconds

    return Contestant(features=dict(zip(OTHERS, (report, sign_in, time_a_stop), strict=True)))
