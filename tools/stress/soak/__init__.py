"""The soak test. See `python -m tools.stress.soak --help`."""
