"""Judging measurements, and what follows for the nodes."""
