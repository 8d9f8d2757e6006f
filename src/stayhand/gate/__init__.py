"""The agent's side. `pipeline.py` is the way that every call takes."""
