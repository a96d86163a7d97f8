"""Drivers that start terminals and sites, for tests and tools."""
