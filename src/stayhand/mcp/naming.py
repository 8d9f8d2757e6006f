"""A gate's name for a server, where none is given."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from stayhand.mcp.upstream import is_url
from stayhand.model.action import short_hash

_PLACES = ("_FILE_PATH", "_DB_PATH", "_URL", "_URI", "_HOST")


def gate_name(command: Sequence[str]) -> str:
    """Proxies that share a name carry out each other's actions, so it covers what says where a server's data is."""
    if is_url(command):
        return f"{urlsplit(command[0]).hostname}-{short_hash(*command)[:6]}"
    relative = any(map(_may_be_relative, command))
    places = sorted(f"{n}={v}" for n, v in os.environ.items() if n.endswith(_PLACES) and not n.startswith("STAYHAND_"))
    known = re.findall(r"(?:mcp-server|server|mcp)[-_]([a-z0-9]+)", " ".join(w for w in command if "=" not in w))
    label = known[0] if known else re.sub(r"\W+", "-", Path(command[0]).stem)
    return f"{label}-{short_hash(*command, os.getcwd() if relative else '', *places)[:6]}"


def _may_be_relative(word: str) -> bool:
    value = word.rpartition("=")[2]
    if os.path.isabs(value) or value.startswith(("-", "@", "~")):
        return False
    return "." in value or os.sep in value or os.path.exists(value)
