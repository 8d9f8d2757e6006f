"""Evidence of how the controls work: replay and review."""
