"""Builds the JSON report, from which the server and the CLI render text and JUnit."""
