"""Attempts that Kueue admits. Each begins unplaced, and learns its nodes from its pods."""
