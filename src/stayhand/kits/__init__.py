"""Ready-made tools, with their previews and undos."""
