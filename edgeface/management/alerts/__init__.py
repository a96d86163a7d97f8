"""Alerts: matching events and door statuses to rules, and sending them through Apprise."""
