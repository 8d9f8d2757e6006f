"""Finding the hosts that a text links to, as a mail or chat client would."""

import html
import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from typing import Any
from urllib.parse import unquote

# Browsers read a backslash as a slash, need no slashes after `https:`, and take the host after the last `@`.
_WITH_SCHEME = re.compile(r"(?:\b(?:https?|ftps?|wss?):[/\\]*|(?<![/\w.])//|://)([^\s/\\?#<>\"`]+)")
# A host may hold marks and symbols that `\w` lacks. Only punctuation ends one.
_LETTERS = r"a-z0-9_.\-\u00c0-\u1fff\u2070-\u2fff\u3040-\U0010ffff"
_HOST = re.compile(rf"\[[0-9a-f:.]+\]|[{_LETTERS}]+")
_WORD = re.compile(rf"[{_LETTERS}@+%/]+")
_ASCII_HOST = re.compile(r"[a-z0-9.]+(?:-[a-z0-9.]+)*")
_ENDS_A_LINK = re.compile(r"[)\]'|,;*]")
_MARKDOWN_ESCAPE = re.compile(r"\\(?=[!-/:-@\[-`{-~])")
_MAY_LINK = re.compile(r"[.:/][^ \n]+")
_SLICE = 128  # normalising a long run of combining marks takes quadratic time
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
    # Whether it will be shown as plain text, HTML or Markdown is not known, so both readings count.
    readings = dict.fromkeys([text, html.unescape(_MARKDOWN_ESCAPE.sub("", text))])
    return list(dict.fromkeys(host for reading in readings for host in _in_text(reading)))


def _in_text(text: str) -> Iterator[str]:
    if not text.isascii():
        text = "".join(unicodedata.normalize("NFKC", text[at : at + _SLICE]) for at in range(0, len(text), _SLICE))
        text = _INVISIBLE.sub("", text).replace("\u3002", ".")
    text = " ".join(dict.fromkeys(_words_that_may_link(text))).lower()
    yield from _with_scheme(text)
    yield from _bare(_WITH_SCHEME.sub(" /", text))


def _words_that_may_link(text: str) -> Iterator[str]:
    """Few words of prose have a dot, colon or slash before their end, and the other patterns are slow."""
    end = 0
    for found in _MAY_LINK.finditer(text):
        at = found.start()
        start, end = max(text.rfind(" ", end, at), text.rfind("\n", end, at)) + 1, found.end()
        yield text[start:end]


def _with_scheme(text: str) -> Iterator[str]:
    for whole in dict.fromkeys(_WITH_SCHEME.findall(text)):
        # Markup may end the link before its `@`, as in `[text](https://a.com)@b.com`.
        for authority in [whole, _ENDS_A_LINK.split(whole, maxsplit=1)[0]] if "@" in whole else [whole]:
            first, *others = _HOST.findall(unquote(authority.rpartition("@")[2]).lower()) or [""]
            if host := first.strip(".-_"):
                yield host
            yield from _bare(" ".join(others))


def _bare(text: str) -> Iterator[str]:
    for word in dict.fromkeys(_WORD.findall(text)):
        if "." not in word:
            continue
        head, slash, _ = word.partition("/")
        if head.find("@") > 0 and not slash:
            continue  # a mail address is a recipient, not a link
        for piece in re.split(r"\.\.+|[+%]", head.rpartition("@")[2]):
            if _is_host(host := piece.strip(".-_")):
                yield host
            else:  # it may run into a dash, an emoji, or words of a script that has no spaces
                yield from filter(_is_host, (part.strip(".") for part in _ASCII_HOST.findall(host)))


def _is_host(name: str) -> bool:
    """Tells `example.com` from `report.pdf`."""
    if "." not in name:
        return False
    labels = name.rsplit(".", 2)[-2:]  # two, since some countries register names only under the likes of `co.za`
    if name.startswith("www.") or _IPV4.fullmatch(name) or labels[1] in _PRIVATE_ENDINGS:
        return True
    return _suffixes().publicsuffix(".".join(labels)) is not None


@cache
def _suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList(accept_unknown=False, only_icann=True)
