"""SQLite connections and migrations, atomic private files and encrypted files."""
