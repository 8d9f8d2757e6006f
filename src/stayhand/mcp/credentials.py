"""Keeping what looks like a credential in a server's command out of the ledger, which others may read."""

import os
import re
import shlex
from collections.abc import Sequence
from itertools import pairwise

from stayhand.model.text import storable

HIDDEN = "HIDDEN"

_SECRET_NAME = r"[\w-]*(?:token|key|secret|pass|pwd|auth|credential|header|cookie)[\w-]*"
_SECRET_FLAG = re.compile(rf"-{_SECRET_NAME}|-H", re.IGNORECASE)
_SECRET_VALUE = re.compile(rf"""(\b{_SECRET_NAME}["']?\s*[=:]).+|(://)[^/]*(?=@)|(://[^?]*\?).+""", re.IGNORECASE)
_WORD = re.compile(r"[\w+-]{20,}", re.ASCII)
_RANDOM = re.compile(r"[a-z0-9]{16}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}", re.IGNORECASE)


def shown_command(command: Sequence[str]) -> str:
    words = [HIDDEN if _SECRET_FLAG.fullmatch(before) else _shown(word) for before, word in pairwise(["", *command])]
    return storable(shlex.join(words))


def _shown(word: str) -> str:
    word = _SECRET_VALUE.sub(lambda found: f"{found[1] or found[2] or found[3]}{HIDDEN}", word)
    if os.path.isabs(word):  # a package store's folders have names like keys
        return word
    return _WORD.sub(lambda found: HIDDEN if _looks_random(found[0]) else found[0], word)


def _looks_random(text: str) -> bool:
    """A key needs no name: it may be an argument by itself, or part of a URL's path."""
    return bool(_RANDOM.search(text) and re.search(r"\d", text) and re.search("[a-zA-Z]", text))
