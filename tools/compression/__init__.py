"""Measures how the published networks are pruned and quantized. See `python -m tools.compression --help`."""
