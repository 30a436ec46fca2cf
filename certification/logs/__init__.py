"""Parsers for test programs' logs. Each reads line by line and keeps a bounded summary."""
