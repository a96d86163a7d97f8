"""A door's state directory."""
