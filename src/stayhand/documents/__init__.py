"""Reading the YAML files that people write, with errors that name the file, the line and the fix."""
