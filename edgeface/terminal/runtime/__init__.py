"""The event loop and the controller that drives the lock."""
