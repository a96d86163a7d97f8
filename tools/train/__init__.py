"""Retraining the files in edgeface/vision/trained. See `python -m tools.train --help`."""
