"""The base of every error that is shown to a person."""


class EdgefaceError(Exception):
    """Its message names the cause and, where there is one, the fix."""
