"""Templates to identity."""
