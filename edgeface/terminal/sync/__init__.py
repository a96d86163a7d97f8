"""The door's end of synchronization, over TLS and USB."""
