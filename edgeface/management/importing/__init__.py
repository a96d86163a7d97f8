"""Importing people, photos and rules from spreadsheets and photo directories: parse, plan, apply."""
