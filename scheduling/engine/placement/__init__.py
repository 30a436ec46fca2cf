"""Finds nodes for one gang, and the victims that would make room on them."""
