"""The command that starts each real server. `.ci/install-mcp` installs them."""

from pathlib import Path

from tests.conftest import need

TOOLS = Path(__file__).parents[2] / ".tools" / "mcp"


def installed(path):
    return need(str(TOOLS / path), "nodejs, then run .ci/install-mcp")


def node(package):
    return [installed("node/bin/node"), str(TOOLS / "node_modules/@modelcontextprotocol" / package / "dist/index.js")]


def filesystem(*folders):
    return [*node("server-filesystem"), *map(str, folders)]


def memory(file):
    return ["env", f"MEMORY_FILE_PATH={file}", *node("server-memory")]


def everything(transport="stdio"):
    return [*node("server-everything"), transport]


def git(repository):
    return [installed("git/bin/mcp-server-git"), "--repository", str(repository)]


def sqlite(database):
    return [installed("sqlite/bin/mcp-server-sqlite"), "--db-path", str(database)]
