"""Affinity groups: their pods, their claims and their GPUs."""
