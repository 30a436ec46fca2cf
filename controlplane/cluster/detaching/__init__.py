"""Frees a cluster of Cellwright's gates, so that its work outlives an uninstall. No database."""
