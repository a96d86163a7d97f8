"""Measures APCER and BPCER of the liveness checks. Run `python -m tools.liveness --help`."""
