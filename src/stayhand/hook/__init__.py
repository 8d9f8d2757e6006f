"""The gate as a hook of Claude Code. Each event is a new process, so every module imports only what it needs."""

import os

GATE = "claude-code"
STARTER_POLICY = os.path.join(os.path.dirname(__file__), "starter.yaml")
