"""The person's latest words in each session, kept from one process to the next until the session ends."""

import os
import tempfile
from pathlib import Path

from platformdirs import user_data_path

from stayhand.model.action import short_hash
from stayhand.model.text import shorten

MOST_KEPT = 4000  # every action repeats it


def folder() -> Path:
    return user_data_path("stayhand", appauthor=False) / "prompts"


def remember(session: str, prompt: str) -> None:
    folder().mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=folder(), delete=False) as file:
        file.write(shorten(prompt, MOST_KEPT).encode())
    os.replace(file.name, _path(session))


def recall(session: str) -> str | None:
    try:
        return _path(session).read_bytes().decode()
    except FileNotFoundError:
        return None


def forget(session: str) -> None:
    _path(session).unlink(missing_ok=True)


def _path(session: str) -> Path:
    return folder() / short_hash(session)
