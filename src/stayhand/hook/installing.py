"""Adding the hook to a settings file of Claude Code, and taking it out, with all else left as it is."""

import json
import os
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from stayhand.hook.events import ASKING, END, EVENTS
from stayhand.hook.protected import claude_folder
from stayhand.ledger.store import Ledger
from stayhand.model.errors import BadInput

_OURS = re.compile(r" -m stayhand\.hook\b")
_TIMEOUT = 60
_LONGEST_PROMPT = 24 * 60 * 60


def settings_file(project: Path | None) -> Path:
    """A project's is its local one, since the paths in the hook's command hold only on this machine."""
    if project is not None and not project.is_dir():
        raise BadInput(f"{project} is not a folder")
    return (project / ".claude/settings.local.json" if project else claude_folder() / "settings.json").absolute()


def hook_command(policy: Path | None, store: str | None) -> str:
    """-P keeps the project's own files from being imported. The ending blocks when Python cannot even start."""
    ledger = Ledger(store)
    if re.search(r"://[^/@]*:[^/@]*@|[?&]password=", ledger.location):
        raise BadInput("the store's URL would put its password in the settings file; keep that in ~/.pgpass instead")
    location = ledger.location if "://" in ledger.location else ledger.driver.name
    words = [sys.executable, "-P", "-m", "stayhand.hook", "--store", location]
    return shlex.join(words + (["--policy", str(policy.absolute())] if policy else [])) + " || exit 2"


def install(path: Path, command: str | None) -> bool:
    """With no command, take the hook out. False if the file needed no change."""
    before = _read(path)
    hooks = dict(before.get("hooks", {}))
    for event in EVENTS:
        groups = hooks.get(event, [])
        if command and _group(event, command) in groups and sum(map(_holds_ours, groups)) == 1:
            continue
        kept = [rest for group in groups if (rest := _without_ours(group))]
        hooks[event] = [*kept, _group(event, command)] if command else kept
        if not hooks[event]:
            del hooks[event]
    if hooks == before.get("hooks", {}):
        return False
    _write(path, before | {"hooks": hooks})
    return True


def switched_off(path: Path) -> bool:
    return bool(_read(path).get("disableAllHooks"))


def _group(event: str, command: str) -> dict[str, Any]:
    hook = {"type": "command", "command": command, "timeout": _TIMEOUT}
    if event == ASKING:  # it only waits for the answer
        return {"hooks": [hook | {"async": True, "timeout": _LONGEST_PROMPT}]}
    return {"hooks": [hook if event == END else hook | {"onFailure": "block"}]}


def _is_ours(hook: Any) -> bool:
    return isinstance(hook, dict) and bool(_OURS.search(str(hook.get("command"))))


def _holds_ours(group: dict[str, Any]) -> bool:
    return any(map(_is_ours, group.get("hooks", [])))


def _without_ours(group: dict[str, Any]) -> dict[str, Any] | None:
    if not _holds_ours(group):
        return group
    others = [hook for hook in group["hooks"] if not _is_ours(hook)]
    return group | {"hooks": others} if others else None


def _read(path: Path) -> dict[str, Any]:
    try:
        data = path.read_bytes()
        settings: dict[str, Any] = json.loads(data) if data.strip() else {}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise BadInput(f"{path} cannot be read as JSON, so it is left as it is: {error}") from None
    hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
    if not isinstance(hooks, dict) or not all(_are_groups(hooks.get(event, [])) for event in EVENTS):
        raise BadInput(f"{path} is not laid out as Claude Code's settings are, so it is left as it is")
    return settings


def _are_groups(groups: Any) -> bool:
    return isinstance(groups, list) and all(
        isinstance(group, dict) and isinstance(group.get("hooks", []), list) for group in groups
    )


def _write(path: Path, settings: dict[str, Any]) -> None:
    path = path.resolve()  # a link into someone's dotfiles stays a link
    text = json.dumps(settings, indent=2, ensure_ascii=False) + "\n"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(text.encode(errors="backslashreplace"))
        if path.exists():
            shutil.copymode(path, file.name)
        os.replace(file.name, path)
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from None
