"""The `edgeface-enroll` command, on the laptop."""
