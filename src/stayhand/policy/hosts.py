"""Finding the hosts that a text links to, as a mail or chat client would."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from typing import Any
from urllib.parse import unquote

# Browsers read a backslash as a slash, need no slashes after `https:`, and take the host after the last `@`.
_WITH_SCHEME = re.compile(r"(?:\b(?:https?|ftps?|wss?):[/\\]*|(?<![/\w.])//|://)([^\s/\\?#<>\"`]+)")
_HOST = re.compile(r"\[[0-9a-f:.]+\]|[\w.-]+")
_WORD = re.compile(r"[\w.@+%/-]+")
_IPV4 = re.compile(r"\d{1,3}(?:\.\d{1,3}){3}")
_INVISIBLE = re.compile("[\u00ad\u034f\u200b-\u200f\u202a-\u202e\u2060-\u2064\ufe00-\ufe0f\ufeff]")
_PRIVATE_ENDINGS = {"example", "test", "invalid", "local", "localhost", "internal"}


def hosts(text: Any) -> list[str]:
    """The hosts of the links in a text or a list of texts, with or without a scheme, in lower case."""
    if isinstance(text, dict):
        text = list(text.values())
    if isinstance(text, list):
        return list(dict.fromkeys(host for item in text for host in hosts(item)))
    if not isinstance(text, str):
        return []
    if not text.isascii():
        text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text)).replace("\u3002", ".")
    text = text.lower()
    return list(dict.fromkeys([*_with_scheme(text), *_bare(_WITH_SCHEME.sub(" /", text))]))


def _with_scheme(text: str) -> Iterator[str]:
    for authority in _WITH_SCHEME.findall(text):
        # More than one where links run together, as in `[https://a.com](https://b.com)`.
        first, *others = _HOST.findall(unquote(authority.rpartition("@")[2]).lower()) or [""]
        if host := first.strip(".-_"):
            yield host
        yield from _bare(" ".join(others))
    for glued in re.findall(r"(?<=[(,;|\[])https?://([\w.-]+)", text):
        yield glued.strip(".-_")


def _bare(text: str) -> Iterator[str]:
    for word in _WORD.findall(text):
        if "." not in word:
            continue
        head, slash, _ = word.partition("/")
        if "@" in head and not slash:
            continue  # a mail address is a recipient, not a link
        for piece in re.split(r"\.\.+|[+%]", head.rpartition("@")[2]):
            host = piece.strip(".-_")
            if "." in host and (host.startswith("www.") or _IPV4.fullmatch(host) or _real_ending(host)):
                yield host


def _real_ending(host: str) -> bool:
    """Tells `example.com` from `report.pdf`."""
    ending = host.rpartition(".")[2]
    return ending in _PRIVATE_ENDINGS or _suffixes().publicsuffix(f"x.{ending}") is not None


@cache
def _suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList(accept_unknown=False, only_icann=True)
