"""Parsing YAML, without the places where it would quietly read something other than what was typed."""

import re
from typing import Any

from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError

_TAG = "tag:yaml.org,2002:"
# Numbers that print back exactly as they were typed.
_PLAIN_NUMBER = re.compile(r"0|-?[1-9]\d{0,14}|-?(?=.{3,15}$)(?!0\.0000)(0|[1-9]\d*)\.(0|\d*[1-9])")


class Misleading(MarkedYAMLError):
    """Valid YAML that cannot mean what its author meant. Its `problem` includes the fix."""


class LiteralComposer(Composer):
    numbers = _PLAIN_NUMBER

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.parser.peek_event()
        # YAML drops the `!` of `when: ! facts.safe`, which would turn the rule round.
        if getattr(event, "tag", None) not in (None, f"{_TAG}str"):
            raise Misleading(None, None, "YAML reads a leading `!` as a tag; quote the whole value", event.start_mark)
        return super().compose_node(parent, index)

    def compose_scalar_node(self, anchor: Any) -> Any:
        """`0123`, `+4477`, `1.10` and dates stay as typed. Where a number is wanted, it is read from that text."""
        node = super().compose_scalar_node(anchor)
        kind = node.tag.removeprefix(_TAG)
        if kind in ("timestamp", "value") or (kind in ("int", "float") and not self.numbers.fullmatch(node.value)):
            node.tag = f"{_TAG}str"
        return node

    def compose_mapping_node(self, anchor: Any) -> Any:
        """The library's own check for repeated keys skips a mapping that has a merge key."""
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if key.id != "scalar":
                problem = "a key must be plain text; quote a value that starts with { or ["
                raise Misleading(None, None, problem, key.start_mark)
            if key.value in seen:
                raise Misleading(None, None, f"`{key.value:.60}` is given twice; keep only one", key.start_mark)
            seen.add(key.value)
        return node


class DataComposer(LiteralComposer):
    """For values with no schema to say where a number is wanted: what JSON reads as one, such as `12.50`, is one."""

    numbers = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?")
