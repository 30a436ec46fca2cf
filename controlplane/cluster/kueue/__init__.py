"""Kueue as the cluster has it: its names, the versions that are served, and its Workloads."""
