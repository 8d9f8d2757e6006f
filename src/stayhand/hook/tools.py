"""Claude Code's tools, declared to a gate: what each would do, and how an edit is taken back."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from stayhand.gate.external import left_to_the_host
from stayhand.gate.gate import Gate
from stayhand.hook import STARTER_POLICY, prompts
from stayhand.hook.events import Before
from stayhand.hook.protected import Protected
from stayhand.model.action import short_hash
from stayhand.model.effect import Effect
from stayhand.model.errors import BadInput, NotDone
from stayhand.model.text import shorten

if TYPE_CHECKING:
    from stayhand.kits.files import FileChanges

SHELLS = ("Bash", "Monitor")
EDITORS = {"Edit": "file_path", "Write": "file_path", "MultiEdit": "file_path", "NotebookEdit": "notebook_path"}
"""Each with the argument that names its file."""


def file_changes(gate: Gate, project: str | None = None) -> "FileChanges":
    """Claude Code's own permissions say where it may write, so no folder is out of bounds here."""
    from stayhand.kits.files import FileChanges

    return FileChanges(gate, [project, os.sep] if project and os.path.isdir(project) else os.sep)


def text_fingerprint(text: str) -> str:
    """Of a file as Claude Code reports it, with its line endings changed."""
    return short_hash(text.removeprefix("\ufeff").replace("\r\n", "\n"))


def declare(gate: Gate, event: Before, *, in_doubt: bool = False) -> dict[str, Any]:
    """Declare the event's tool, and give the arguments that make up the call. One `in_doubt` is never a read."""
    name, arguments = event.tool_name, event.tool_input
    project = os.environ.get("CLAUDE_PROJECT_DIR") or event.cwd

    def preview_command(command: Any = None) -> Effect:
        if not isinstance(command, str) and (name == "Bash" or command is not None):
            raise BadInput("`command` must be text")
        return Effect(
            summary=f"Run {shorten(command or name, 2000)}",
            # What is in doubt or was declined then bears on this command alone, not on every other.
            targets=[f"command {short_hash(event.session_id, event.cwd, command)}"],
            facts=facts_of(command or "", event.cwd, _protected(gate, project)),
        )

    def preview_edit(**given: Any) -> Effect:
        if not isinstance(path := given.get(EDITORS[name]), str) or not path:
            raise BadInput(f"`{EDITORS[name]}` must name a file")
        path = os.path.join(event.cwd, os.path.expanduser(path))
        if _protected(gate, project).covers(path):
            raise NotDone("only a person may change stayhand's policy, its ledger or the hook settings")
        if os.path.isdir(path):
            raise NotDone(f"{path} is a folder")
        effect = changes.preview_unknown([path])
        text = Path(path).read_bytes().decode(errors="replace") if os.path.isfile(path) else ""
        summary = effect.summary if os.path.lexists(path) else f"Create {changes.bounds.label(Path(path))}"
        return replace(effect, summary=summary, facts={"text_before": text_fingerprint(text)})

    if name in SHELLS:
        from stayhand.hook.facts import facts_of

        gate.tool(name=name, preview=preview_command, repeatable=True)(left_to_the_host)
        return {key: value for key, value in arguments.items() if key != "description"}  # reworded at each retry
    if name in EDITORS:
        changes = file_changes(gate, project)
        gate.tool("undoable", name=name, preview=preview_edit, undo=changes.undo)(left_to_the_host)
    else:
        gate.tool("final" if in_doubt else None, name=name)(left_to_the_host)
    return arguments


def _protected(gate: Gate, project: str) -> Protected:
    ledger = gate.ledger.driver.name
    endings = ("", "-wal", "-shm", "-journal", ".snapshots") if os.path.isabs(ledger) else ()
    own: list[str | Path | None] = [STARTER_POLICY, gate.policy_path, os.environ.get("STAYHAND_SETTINGS")]
    own += [prompts.folder().parent, *(ledger + ending for ending in endings)]
    return Protected(filter(None, own), project)
