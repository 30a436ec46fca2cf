"""Kueue's API: its names, its served versions, and the conditions of its Workloads."""
