"""The experiments of three papers on texture and faces: `python -m tools.papers --help`."""
