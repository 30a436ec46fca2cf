"""Kueue support: `admission: kueue`, and Kaiwo's queue configuration."""
