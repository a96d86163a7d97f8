"""Error rates of edgeface and its peers. See `python -m tools.accuracy --help`."""
