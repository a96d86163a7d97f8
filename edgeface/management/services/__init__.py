"""The operations that the command line, the console and the API share. They take ids, never names."""
