"""The gate as a hook of Claude Code. Each event is a new process, so every module imports only what it needs."""

import os
from hashlib import sha256

HOST = "claude-code"
STARTER_POLICY = os.path.join(os.path.dirname(__file__), "starter.yaml")


def gate_name(policy: str | os.PathLike[str] | None) -> str:
    """A gate has one policy at a time, so each policy file gets a gate of its own."""
    return f"{HOST}-{sha256(os.fsencode(os.path.abspath(policy))).hexdigest()[:8]}" if policy else HOST
