"""What is known of the reference MCP servers: which tools only read, and how to preview and undo the others."""

from importlib import import_module

from stayhand.mcp.kits.base import Kit
from stayhand.model.errors import BadInput
from stayhand.model.text import did_you_mean

NAMES = ("files", "memory", "git", "sqlite")


def kit_named(name: str) -> type[Kit]:
    if name not in NAMES:
        raise BadInput(f"there is no kit {name!r:.40}; {did_you_mean(name, NAMES)}")
    kit: type[Kit] = import_module(f"stayhand.mcp.kits.{name}").KIT
    return kit
