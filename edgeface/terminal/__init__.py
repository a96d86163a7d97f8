"""The `edgeface` command, on the door."""
