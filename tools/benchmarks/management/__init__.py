"""The time and memory of every `edgeface-enroll` command, console route and API route."""
