"""Reading others' files: people's YAML, with errors that name the line and the fix, and Claude's transcripts."""
