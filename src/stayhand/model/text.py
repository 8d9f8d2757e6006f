"""Text from a model or a customer, made safe to show."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Iterable
from os.path import commonprefix
from typing import Any

from stayhand.model.errors import BadInput

MASK = "***"
_TELLING = 8  # characters of a secret

# Letters, marks and symbols by category, yet they draw nothing.
_BLANKS = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
_UNUSUAL = re.compile(r"[^ -~]")


def visible(text: str, *, keep_lines: bool = False) -> str:
    """Spell out control, invisible and direction-changing characters, as in `<U+202E>`."""

    def spell(match: re.Match[str]) -> str:
        character = match[0]
        if character == "\n":
            return "\n" if keep_lines else "\\n"
        hidden = unicodedata.category(character)[0] in "CZ" or _BLANKS.match(character)
        return f"<U+{ord(character):04X}>" if hidden else character

    return _UNUSUAL.sub(spell, text)


def storable(text: str) -> str:
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def shorten(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}… ({len(text) - most:,} more characters)"


def listed(items: Iterable[str], most: int = 5) -> str:
    names = list(items)
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def sentence(text: str) -> str:
    if text.partition(" ")[0].rstrip(":").isalpha():  # an id keeps its case
        text = text[0].upper() + text[1:]
    return text if not text or text[-1] in ".!?" else f"{text}."


def did_you_mean(wrong: str, valid: Iterable[str]) -> str:
    choices = list(valid)
    if nearest := difflib.get_close_matches(wrong, choices, 1, 0.5):
        return f"did you mean `{nearest[0]}`?"
    return f"use one of: {listed(choices, 30)}" if choices else "there are none"


def identifier(value: object, what: str) -> str:
    """An id that a database column can hold and a person can type."""
    text = "" if value is None else str(value)
    if not text.strip() or len(text) > 500 or not text.isprintable():
        raise BadInput(f"{what} must be 1 to 500 printable characters, not {text!r:.60}")
    return text


def masked(value: Any, secrets: Iterable[str]) -> Any:
    """A text or JSON value with every secret in it replaced."""
    if isinstance(value, dict):
        return {masked(key, secrets): masked(item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [masked(item, secrets) for item in value]
    if isinstance(value, str):
        for secret in secrets:
            if len(secret) >= 6:
                value = value.replace(secret, MASK)
            elif secret in value:  # a PIN is masked as a word, not inside every id that happens to hold its digits
                value = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", MASK, value)
        return value
    return MASK if type(value) in (int, float) and str(value) in secrets else value


def masked_error(text: str, secrets: Collection[str]) -> str:
    """Errors often quote only the start or the end of a long value, so those are masked too."""
    text = masked(text, secrets)
    for secret in secrets:
        if len(secret) > _TELLING:
            text = _without_start(_without_start(text, secret)[::-1], secret[::-1])[::-1]
    return text


def _without_start(text: str, secret: str) -> str:
    before, *pieces = text.split(secret[:_TELLING])
    rest = secret[_TELLING:]
    return MASK.join([before, *(piece[len(commonprefix([piece, rest])) :] for piece in pieces)])  # noqa: RUF071
