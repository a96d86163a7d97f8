"""Feature extraction from aligned faces."""
