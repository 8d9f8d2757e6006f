"""What guards each tool of an MCP server: the kits, and over them the user's policy."""

import os
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from msgspec import to_builtins
from msgspec.structs import replace

from stayhand.documents.source import Given
from stayhand.gate.gate import Gate
from stayhand.gate.tool import Hook
from stayhand.mcp.declared_calls import DeclaredCalls
from stayhand.mcp.declared_origin import ORIGIN, Origin, origin_of
from stayhand.mcp.kits import kit_named
from stayhand.mcp.kits.base import Kit
from stayhand.mcp.upstream import Upstream
from stayhand.mcp.wire import Json
from stayhand.model.action import digest_of
from stayhand.model.effect import Effect
from stayhand.model.values import encode_sorted
from stayhand.policy.loading import compile_policy, read_policy
from stayhand.policy.rules import is_glob

_DEFINING = ("name", "title", "description", "inputSchema", "outputSchema", "annotations")
_ROUTING = ("tiers", "route", "hold")
_BLIND_UNDO = (
    "this undo would overwrite whatever has changed since; add a `preview` and an `undo_if` that compares `now`, "
    "or `undo_if: true` if nothing can be lost"
)


class Guards:
    def __init__(
        self,
        kit_names: Iterable[str],
        policy_path: Given | None,
        command: Sequence[str],
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self._kits = {name: kit_named(name) for name in kit_names}
        self._command, self._headers = list(command), headers
        self._changed: set[str] = set()
        source = read_policy(policy_path)
        self._protect = [os.fspath(Path(source.path).absolute())] if source.path else []
        for kit in self._kits.values():
            source.data = _under(source.data, kit.rules)
        if self._kits and isinstance(version := source.data.get("policy"), str):
            # A version's name means one content, and another kit or an upgraded one changes that.
            rules = encode_sorted([kit.rules for kit in self._kits.values()])
            source.data = source.data | {"policy": f"{version}+{digest_of(rules)[:8]}"}
        self.policy = compile_policy(source)
        if blind := [name for name, rule in self.policy.rules.items() if rule.given.undo and not rule.given.undo_if]:
            raise source.error([(("tools", name, "undo"), _BLIND_UNDO) for name in blind])
        self._started: dict[tuple[str, int, int], Kit] = {}

    def changed(self, definition: Mapping[str, Any]) -> bool:
        """Whether the tool is no longer the one that the policy was written for."""
        name = definition["name"]
        changed = self.policy.rule(name).given.pinned not in (None, pin(definition))
        (self._changed.add if changed else self._changed.discard)(name)
        return changed

    def options(self, gate: Gate, upstream: Upstream, definition: Mapping[str, Any]) -> Json:
        """The keywords of `gate.tool`, and perhaps `after`, for the tool to call with the server's raw result."""
        name = definition["name"]
        given = self.policy.rule(name).given
        kit_name = next((kit for kit, known in self._kits.items() if name in known.rules), None)
        kit_kind = self._kits[kit_name].rules[name]["kind"] if kit_name else None
        if given.preview or given.undo:
            hooks, undone_by = DeclaredCalls(given, upstream, self._changed).hooks(), None
        else:
            hooks, undone_by = self._kit(kit_name, gate, upstream).hooks(name) if kit_name else {}, kit_name
        if "undo" in hooks:
            variables = [variable for kit in self._kits.values() for variable in kit.variables]
            origin = origin_of(self._command, self._headers, variables, list(self._kits), undone_by)
            hooks["preview"] = _preview(hooks["preview"], origin)
        elif "preview" in hooks:
            hooks["preview"] = _preview(hooks["preview"], None)
        # Under a glob, the gate takes the stricter of the kit's kind and the glob's.
        kind = given.kind if name in self.policy.rules else kit_kind or given.kind
        if any(tier.kind for tier in given.tiers) and (name in self.policy.rules or not kit_kind):
            kind = None  # a kind given here would overrule a tier's more lenient one
        elif kind in ("undoable", "compensable") and "undo" not in hooks:
            kind = "final"
        return hooks | {"kind": kind}

    def _kit(self, name: str, gate: Gate, upstream: Upstream) -> Kit:
        if (key := (name, id(gate), id(upstream))) not in self._started:
            self._started[key] = self._kits[name](gate, upstream, self._command, self._protect)
        return self._started[key]


def pin(definition: Mapping[str, Any]) -> str:
    said = {key: definition[key] for key in _DEFINING if definition.get(key) is not None}
    return f"sha256-{digest_of(encode_sorted(said))[:32]}"


def _preview(describe: Hook, origin: Origin | None) -> Hook:
    def preview(**arguments: Any) -> Effect:
        effect: Effect = describe(arguments)
        return replace(effect, restore=(effect.restore or {}) | {ORIGIN: to_builtins(origin)}) if origin else effect

    return preview


def _under(policy: Json, kit: Mapping[str, Json]) -> Json:
    """The user's keys win. What is malformed is left as it is, for the loader to report."""
    own = {} if policy.get("tools") is None else policy["tools"]
    if not isinstance(own, dict):
        return policy
    tools = dict(own)
    for name, rules in kit.items():
        if name not in own and any(is_glob(glob) and fnmatchcase(name, glob) for glob in own):
            continue  # an exact name would hide the user's glob
        if isinstance(over := {} if own.get(name) is None else own[name], dict):
            routed = any(over.get(key) is not None for key in _ROUTING)
            under = {key: value for key, value in rules.items() if not (routed and key in _ROUTING)}
            tools[name] = under | {key: value for key, value in over.items() if value is not None or key not in under}
    return policy | {"tools": tools}
