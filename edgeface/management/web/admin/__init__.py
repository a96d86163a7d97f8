"""The pages for sessions, accounts, API tokens, alerts and the change log."""
