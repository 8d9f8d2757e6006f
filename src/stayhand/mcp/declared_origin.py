"""Which server an action was made on, kept with its restore data for an undo after the proxy has exited."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from msgspec import Struct

from stayhand.mcp import naming
from stayhand.model.text import storable

ORIGIN = "stayhand.mcp"
HIDDEN = "HIDDEN"

_SECRET_NAME = r"[\w-]*(?:token|key|secret|pass|pwd|auth|credential|header|cookie)[\w-]*"
_SECRET_FLAG = re.compile(rf"-{_SECRET_NAME}|-H", re.IGNORECASE)
_SECRET_VALUE = re.compile(rf"""(\b{_SECRET_NAME}["']?\s*[=:]).+|(://)[^/]*(?=@)|(://[^?]*\?).+""", re.IGNORECASE)


class Origin(Struct, frozen=True):
    kits: list[str]
    undone_by: str | None  # a kit, or else the policy's own `undo`
    command: str  # to show to a person, and never to run
    folder: str
    variables: dict[str, str]  # a kit's, which are no secret
    settings: list[str]  # the names of all that the server was given
    digest: str  # of their values


def origin_of(
    command: Sequence[str],
    headers: Mapping[str, str] | None,
    variables: Iterable[str],
    kits: list[str],
    undone_by: str | None,
) -> Origin:
    found = {name: storable(os.environ[name]) for name in variables if name in os.environ}
    given = naming.settings(command, headers)
    names, digest = sorted(map(storable, given)), naming.digest(command, given)
    return Origin(kits, undone_by, shown_command(command), storable(os.getcwd()), found, names, digest)


def shown_command(command: Sequence[str]) -> str:
    """Without what looks like a credential, since others may read the ledger."""
    words = [
        HIDDEN
        if _SECRET_FLAG.fullmatch(before)
        else _SECRET_VALUE.sub(lambda found: f"{found[1] or found[2] or found[3]}{HIDDEN}", word)
        for before, word in pairwise(["", *command])
    ]
    return storable(shlex.join(words))
