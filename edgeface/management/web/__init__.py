"""The console: pages in the laptop's browser, over the same functions as the commands."""
