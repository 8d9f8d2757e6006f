"""One module for each agent framework. Each imports its framework, so this one imports none."""
