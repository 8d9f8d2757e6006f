"""Editing a file's text and showing the difference, without disturbing any other byte."""

import difflib
import re

from stayhand.model.errors import NotDone

MOST_DIFF_BYTES = 1024 * 1024
_MOST_DIFF_LINES = 10_000
_LINE_END = re.compile(rb"\r?\n")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


def edited(content: bytes, old: str, new: str, replace_all: bool) -> bytes:
    """Line ends match in either style, and new ones follow the file's."""
    if not old:
        raise NotDone("`old` is empty; give the text to replace")
    if b"\0" in content:
        raise NotDone("it is a binary or UTF-16 file, which cannot be edited as text")
    if not (old + new).isascii() and not _is_utf8(content):
        raise NotDone("the file is not UTF-8, so only ASCII text can be found in it or added to it")
    pattern = re.compile(_LINE_END.pattern.join(map(re.escape, _LINE_END.split(old.encode()))))
    found = sum(1 for _ in pattern.finditer(content))
    if not found:
        raise NotDone("`old` is not in the file")
    if found > 1 and not replace_all:
        raise NotDone(f"`old` is in the file {found:,} times; add the text around it, or set replace_all")
    lines, usual = _LINE_END.split(new.encode()), _LINE_END.search(content)
    if usual is None or _LINE_END.split(old.encode()) == lines:  # no style to follow, or the style is the edit
        return pattern.sub(lambda _: new.encode(), content)
    return pattern.sub(lambda match: (_LINE_END.search(match[0]) or usual)[0].join(lines), content)


def diff(label: str, before: bytes | None, after: bytes | None) -> str | None:
    """A unified diff, in which None is no file. Gives None for what is binary or too long to compare."""
    sides = [before or b"", after or b""]
    if any(b"\0" in side or side.count(b"\n") > _MOST_DIFF_LINES for side in sides):
        return None
    old, new = (_LINE.findall(side.decode(errors="backslashreplace")) for side in sides)
    was, becomes = ("/dev/null" if side is None else label for side in (before, after))
    lines = difflib.unified_diff(old, new, was, becomes)
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def _is_utf8(content: bytes) -> bool:
    try:
        content.decode()
    except UnicodeDecodeError:
        return False
    return True
