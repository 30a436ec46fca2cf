"""Idle reclaim: who is idle, under which policy, and what follows."""
