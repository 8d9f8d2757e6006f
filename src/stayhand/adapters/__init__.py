"""One module for each agent framework. Each imports its framework, so this one imports none."""

from stayhand.adapters.waking import same_run

__all__ = ["same_run"]
