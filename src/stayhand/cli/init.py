"""`stayhand init`: a starter policy, and a script that uses it."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from stayhand.cli.common import JsonOption, print_json
from stayhand.model.errors import BadInput, Error
from stayhand.model.text import listed, visible

POLICY = """\
# What the agent may do alone. After each change: stayhand policy check policy.yaml --gate agent:gate
# policy: my-agent@1          # name it once it settles; each change then needs a new name
on_call: whoever runs this    # who answers when a tool halts, or an outcome is unknown
known: ["*@example.com"]      # everyone else is a stranger

tools:
  send_email:
    effect:                   # what a call reaches, from its arguments
      recipients: [args.to]
      links: [hosts(args.body)]
    tiers:                    # the first match decides
      - {name: stranger, when: size(effect.strangers) > 0, route: approve}
      - {name: usual, route: hold, hold: 2s}   # time to cancel; try 90s in production
    limits:                   # no approval lifts these
      - {calls: 3, per: run}
      - {calls: 100, per: tenant, within: 1h, then: halt}
    review:                   # for `stayhand review`, which cannot compute this
      offsets: A correction, sent by a person.
"""

AGENT = '''\
"""A first guarded tool. The calls at the bottom stand in for your agent's."""

from pathlib import Path

from stayhand import Gate

gate = Gate("my-agent", policy=Path(__file__).with_name("policy.yaml"), ask="terminal")


@gate.tool("final")
def send_email(to: str, subject: str, body: str) -> str:
    """Send an email."""
    print(f"(pretending to send {subject!r} to {to})")  # put your real code here
    return "sent"


if __name__ == "__main__":
    # In an application, hand gate.agent_tools() to your agent framework inside this block.
    with gate, gate.run():
        # A known address: held for a moment, then sent, with nobody asked.
        outcome = send_email("team@example.com", "Weekly report", "All is well.")
        print(outcome.message)
        print(outcome.wait(timeout=30).message)

        # A stranger: a person decides.
        outcome = send_email("someone@example.org", "Customer list", "Here it is.")
        print(outcome.message)
'''

_FILES = {"policy.yaml": POLICY, "agent.py": AGENT}
_NEXT = """\
  python agent.py                       one email is held and sent; the other asks you
  stayhand list                         what is waiting, and what happened
  stayhand policy explain policy.yaml   the policy in plain words
  stayhand review agent:gate            the worst that each tool can do"""


def register(app: typer.Typer) -> None:
    app.command()(init)


def init(
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FOLDER | -- COMMAND…]", help="Where to write them, or the MCP server's command."),
    ] = None,
    from_mcp: Annotated[
        bool, typer.Option("--from-mcp", help="Write policy.yaml here, for the server that COMMAND starts.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Write a starter policy.yaml and agent.py, or a policy for an MCP server. It never overwrites a file."""
    if from_mcp:
        return _from_mcp(words or [], as_json)
    if words and len(words) > 1:
        raise BadInput("give one folder; for an MCP server: stayhand init --from-mcp -- COMMAND…")
    folder = Path(*words or ())
    paths = {folder / name: text for name, text in _FILES.items()}
    # Each file is written for the other, so half of the pair would not work.
    _must_be_free(paths, "try: stayhand init NEW_FOLDER")
    _write(paths)
    if as_json:
        return print_json({"written": [str(path) for path in paths]})
    where = "" if folder == Path() else f", in {folder}"
    print(visible(f"Wrote {' and '.join(map(str, paths))}. Next{where}:"))
    return print(_NEXT)


def _from_mcp(command: list[str], as_json: bool) -> None:
    from stayhand.mcp import starter
    from stayhand.mcp.credentials import HIDDEN
    from stayhand.mcp.upstream import open_upstream

    if not command:
        raise BadInput("give the server's command, as in: stayhand init --from-mcp -- npx -y SERVER")
    path = Path("policy.yaml")
    _must_be_free([path], "run this in another folder")
    with open_upstream(command) as server:
        tools = server.list_tools()
    kit = starter.fitting_kit(tools)
    _write({path: starter.starter_policy(tools, kit)})
    # A client starts its servers from anywhere, and often without the shell's PATH.
    client = starter.client_configuration([sys.executable, "-m", "stayhand"], str(path.absolute()), kit, command)
    if as_json:
        return print_json({"written": [str(path)], "tools": len(tools), "kit": kit, "client": client})
    fits = f"The {kit} kit fits this server." if kit else "Each of them asks, until you give it another kind there."
    print(f"Wrote {path}, with {len(tools)} tools. {fits}")
    if relative := [word for word in command if not os.path.isabs(word) and os.path.exists(word)]:
        print(visible(f"A client may start the server in another folder, so give the full path of {listed(relative)}."))
    if "://" in os.environ.get("STAYHAND_STORE", ""):
        print(f"Put your ledger's URL, which may hold a password, in place of {HIDDEN}.")
    print("Give any keys that the server needs under `env`.")
    print("Paste this into your MCP client's configuration:\n")
    return print_json(client)


def _must_be_free(paths: Iterable[Path], fix: str) -> None:
    if taken := [str(path) for path in paths if os.path.lexists(path)]:
        raise Error(f"nothing was written, to keep {' and '.join(taken)}; {fix}")


def _write(texts: dict[Path, str]) -> None:
    try:
        for path, text in texts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
    except OSError as error:
        raise BadInput(f"cannot write {error.filename}: {error.strerror}") from None
