"""Presentation attack detection."""
