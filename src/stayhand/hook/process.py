"""The hook as a process. Claude Code lets a tool run after any exit status but 2, so every error exits 2."""

import json
import logging
import sys

from stayhand.model.errors import BadInput, Error
from stayhand.model.text import visible


def answer_event(policy: str | None, store: str | None) -> int:
    """Read one event from standard input, and print the answer. Gives the exit status."""
    logging.getLogger("stayhand").addHandler(logging.NullHandler())  # standard error is shown to the model
    try:
        from stayhand.hook.events import read_event
        from stayhand.hook.session import handle

        if sys.stdin.isatty():
            raise BadInput("this command reads Claude Code's events; to set that up, run: stayhand hook install")
        print(json.dumps(handle(read_event(sys.stdin.buffer), policy, store)), flush=True)
    except BaseException as error:
        text = str(error) if isinstance(error, Error) else f"the hook crashed: {type(error).__name__}: {error}"
        print(f"stayhand: {visible(text, keep_lines=True)}", file=sys.stderr)
        return 2
    return 0
