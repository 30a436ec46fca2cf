"""Turns each queue's quota into virtual cells, and binds those to physical cells."""
