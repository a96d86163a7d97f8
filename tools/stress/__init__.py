"""Kill, soak and fuzz tests."""
