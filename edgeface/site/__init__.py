"""The site database, with one repository module for each aggregate."""
