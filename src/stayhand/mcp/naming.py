"""Telling one server from another, since proxies that share a gate's name carry out each other's actions."""

import fnmatch
import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from urllib.parse import urlsplit

from stayhand.mcp.credentials import shown_command
from stayhand.mcp.upstream import is_url
from stayhand.model.action import short_hash

# What a shell, terminal, desktop, launcher or client sets afresh each time. Any other variable may choose an account.
_INCIDENTAL = """
    STAYHAND_* _ __CF* PATH MANPATH INFOPATH PWD OLDPWD SHELL SHLVL PS[1-4] LANG LANGUAGE LC_* TMP TEMP TMPDIR
    TERM TERM_* TERMINFO* COLOR*TERM COLORFGBG LS_COLORS LINES COLUMNS TTY GPG_TTY GPG_AGENT_INFO TMUX TMUX_PANE STY
    WINDOW WINDOWID ITERM_* KITTY_* WEZTERM_* ALACRITTY_* GHOSTTY_* KONSOLE_* GNOME_TERMINAL_* VTE_VERSION ZELLIJ*
    WT_SESSION WT_PROFILE_ID WSL_INTEROP STARSHIP_* ATUIN_SESSION ATUIN_HISTORY_ID DIRENV_* FNM_MULTISHELL_PATH __MISE_*
    SSH_AUTH_SOCK SSH_AGENT_PID SSH_CLIENT SSH_CONNECTION SSH_TTY DISPLAY WAYLAND_DISPLAY XAUTHORITY SESSION_MANAGER
    XDG_SESSION_* XDG_VTNR XDG_ACTIVATION_TOKEN DBUS_* DESKTOP_STARTUP_ID GIO_LAUNCHED_* SWAYSOCK I3SOCK
    HYPRLAND_INSTANCE_SIGNATURE XPC_* SECURITYSESSIONID LAUNCHINSTANCEID SESSIONNAME EFC_* CHROME_CRASHPAD_PIPE_NAME
    HOSTNAME INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID MANAGERPID MEMORY_PRESSURE_* TRACEPARENT TRACESTATE
    VIRTUAL_ENV_PROMPT VSCODE_* ELECTRON_* GIT_ASKPASS CURSOR_TRACE_ID
    CLAUDECODE CLAUDE_CODE_* CLAUDE_PROJECT_DIR CLAUDE_PID CLAUDE_EFFORT AI_AGENT
    EDITOR VISUAL PAGER MANPAGER GIT_EDITOR GIT_PAGER LESS* LSCOLORS CLICOLOR* NO_COLOR FORCE_COLOR
    VIRTUAL_ENV CONDA_PREFIX* CONDA_DEFAULT_ENV CONDA_SHLVL CONDA_PROMPT_MODIFIER PYENV_* NVM_* UV_RUN_RECURSION_DEPTH
"""
_is_incidental = re.compile("|".join(map(fnmatch.translate, _INCIDENTAL.split())), re.IGNORECASE).match
# The reference servers have no accounts, and read only these. Behind another launcher, any variable may matter.
_READ_BY = {"filesystem": (), "sqlite": (), "git": ("GIT_",), "memory": ("MEMORY_FILE_PATH",)}
_REFERENCE = re.compile(r"(?:@modelcontextprotocol/|(?:.*/)?mcp-)server-(\w+)")
_LAUNCHERS = ("npx", "bunx", "uvx", "-y", "--yes")
_VERSION = re.compile(r"(?<=\w)(?:@|==)(?:latest|v?\d[\w.-]*)")


def gate_name(command: Sequence[str], headers: Mapping[str, str] | None = None) -> str:
    """It hashes the program, the folder and then all the rest: a test key and a live key are two servers."""
    if is_url(command):
        label, folder = urlsplit(command[0]).hostname, ""
    else:
        known = re.findall(r"(?:mcp-server|server|mcp)[-_]([a-z0-9]+)", " ".join(w for w in command if "=" not in w))
        label = known[0] if known else re.sub(r"\W+", "-", Path(command[0]).stem)
        folder = os.getcwd()  # a relative path, a project's script and a .env file are all found from here
    program = _VERSION.sub("", shown_command(command))
    rest = short_hash(folder, digest(command, settings(command, headers)))
    return f"{label}-{short_hash(program)[:6]}-{short_hash(folder)[:4]}-{rest[:8]}"


def settings(command: Sequence[str], headers: Mapping[str, str] | None = None) -> dict[str, str]:
    """What a server is given besides its command: headers at a URL, and otherwise variables."""
    if is_url(command):
        return dict(headers or {})
    given = {name: value for name, value in os.environ.items() if not _is_incidental(name)}
    program = next((word for word in command if Path(word).name not in _LAUNCHERS), "")
    if (reference := _REFERENCE.fullmatch(_VERSION.sub("", program))) and reference[1] in _READ_BY:
        prefixes = _READ_BY[reference[1]]
        return {name: value for name, value in given.items() if name == "HOME" or name.startswith(prefixes)}
    return given


def digest(command: Sequence[str], given: Mapping[str, str]) -> str:
    """Salted and slow, since it covers passwords and goes into the ledger."""
    return _stretched(ascii(sorted(given.items())), ascii(list(command)))


@lru_cache
def _stretched(text: str, salt: str) -> str:
    return hashlib.scrypt(text.encode(), salt=salt.encode(), n=2**14, r=8, p=1, dklen=8).hex()
