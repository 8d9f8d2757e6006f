"""Deciding. Once a policy is loaded, nothing here does any I/O."""
