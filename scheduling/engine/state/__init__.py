"""The engine's picture of the cluster, and the ways in which it changes."""
