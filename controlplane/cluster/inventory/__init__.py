"""Nodes: their GPUs, topology, health, labels and taints."""
