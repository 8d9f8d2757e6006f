"""Run with `make bench`. docs/speed.md gives the method."""
