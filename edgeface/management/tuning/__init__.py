"""How often the doors err, by their own logs, and which threshold is best."""
