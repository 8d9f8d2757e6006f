"""A proxy that puts a gate in front of any MCP server."""
