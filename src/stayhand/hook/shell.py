"""The simple commands in a Bash script, wherever they stand, with their quotes taken off."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from stayhand.model.errors import BadInput

try:
    from tree_sitter import Language, Node, Parser
    from tree_sitter_bash import language
except ImportError as error:
    raise BadInput("the hook needs an extra: install stayhand[hook]") from error

MOST_BYTES = 1024 * 1024
_ESCAPE = re.compile(r"\\([nt\\']|x[0-9a-fA-F]{2}|u00[0-9a-fA-F]{2}|[0-3]?[0-7]{1,2})")
_NO_GAP = re.compile(rb"\A(\\\n)+\Z|(?<!\\)\n")  # inside one word, or between two commands
_AFTER_HEREDOC = re.compile(
    rb"""(?<!<)(<<-? ?['"]?\w+['"]?)((?: +[\d&]?>>?&? ?[\w./~-]+)*)(?: *(;)(?= *[\w./])|(?=[ |\n]))"""
)
_ENDS_IN_A_COMMAND = ("list", "pipeline", "negated_command")


class Unreadable(Exception):
    """What it would run cannot be told from its text."""


class Command(NamedTuple):
    words: list[str]  # variables and substitutions are left as written
    fed: str | None = None  # its here-document or here-string


class Script(NamedTuple):
    commands: list[Command]
    written: list[str]  # the files that output is redirected to
    whole: bool  # false if some of it did not parse


def parse(text: str) -> Script:
    source = text.encode(errors="replace")
    if len(source) > MOST_BYTES:
        raise Unreadable
    parser = Parser(Language(language()))
    root = parser.parse(source).root_node
    if _misread(root, source):
        # The grammar runs a line that starts with a backslash into the one before, and splits a continued word.
        source = re.sub(rb"\n(?=\\[^\n])", b"\n ", re.sub(rb"(?<=[\w-])\\\n(?=[\w-])", b"", source))
        root = parser.parse(source).root_node
    if root.has_error and (eased := _AFTER_HEREDOC.sub(_ease, source)) != source:
        source, root = eased, parser.parse(eased).root_node
    commands: list[Command] = []
    written: list[str] = []
    redirects: dict[int, list[Node]] = {}
    for node in _descendants(root):
        if node.type == "redirected_statement" and (body := node.child_by_field_name("body")):
            while body.type in _ENDS_IN_A_COMMAND:
                body = body.named_children[-1]
            redirects[body.id] = node.children_by_field_name("redirect")
        elif node.type == "command":
            commands.append(_command(node, redirects.get(node.id, [])))
        elif node.type == "file_redirect" and any(">" in child.type for child in node.children):
            written += map(_word, node.children_by_field_name("destination")[:1])
        elif node.type == "heredoc_redirect":
            commands += _backquoted(node)
    return Script(commands, written, not (root.has_error or _misread(root, source)))


def _ease(found: re.Match[bytes]) -> bytes:
    """After a here-document's marker, the grammar takes no `;`, and no redirection before a pipe."""
    marker, redirects, semicolon = found.groups()
    return b"%s %s%s" % (redirects, marker, b" && " if semicolon else b"")


def _misread(root: Node, source: bytes) -> bool:
    for node in _descendants(root):
        if node.type == "word" and _text(node).startswith("\n"):
            return True
        gaps = pairwise(node.children) if node.type == "command" else ()
        if any(_NO_GAP.search(source[left.end_byte : right.start_byte]) for left, right in gaps):
            return True
    return False


def _descendants(root: Node) -> Iterator[Node]:
    pending = [root]
    while pending:
        yield (node := pending.pop())
        pending += reversed(node.named_children)


def _command(node: Node, redirects: list[Node]) -> Command:
    words = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
    fed = None
    for redirect in [*node.children_by_field_name("redirect"), *redirects]:
        # The grammar files the arguments that follow a redirection under it.
        words += [*redirect.children_by_field_name("destination")[1:], *redirect.children_by_field_name("argument")]
        if redirect.type == "herestring_redirect":
            fed = _word(redirect.named_children[-1])
        elif redirect.type == "heredoc_redirect":
            fed = _part(redirect, "heredoc_body")
    return Command([_word(word) for word in words], fed)


def _backquoted(heredoc: Node) -> Iterator[Command]:
    """Bash runs these in a here-document whose marker is unquoted, but the grammar takes them for text."""
    if not set(_part(heredoc, "heredoc_start")) & set("'\"\\"):
        for inner in re.findall(r"(?<!\\)`([^`]*)`", _part(heredoc, "heredoc_body")):
            yield from parse(inner).commands


def _word(node: Node) -> str:
    text = _text(node)
    match node.type:
        case "command_name" | "concatenation":
            return "".join(map(_word, node.children))
        case "word":
            return re.sub(r"\\(.)", r"\1", text)
        case "string":
            return re.sub(r'\\([$`"\\])', r"\1", text[1:-1])
        case "raw_string":
            return text[1:-1]
        case "ansi_c_string":
            return _ESCAPE.sub(lambda found: found[0].encode().decode("unicode_escape"), text[2:-1])
    return text


def _part(node: Node, kind: str) -> str:
    return "".join(_text(child) for child in node.children if child.type == kind)


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")
