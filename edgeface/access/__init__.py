"""Identity to door commands. Imports only the standard library."""
