"""Removes our scheduling gates, so that workloads survive an uninstall. Uses no database."""
