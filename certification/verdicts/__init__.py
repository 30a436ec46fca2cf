"""Judges measurements, and acts on the nodes that fail or pass."""
