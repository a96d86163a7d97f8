"""How fast edgeface is, beside its peers. See `python -m tools.benchmarks.speed --help`."""
