"""Formats and messages that a site and its doors share."""
