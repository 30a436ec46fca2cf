"""Explains why a claim waits or is evicted, and reports each queue's usage."""
