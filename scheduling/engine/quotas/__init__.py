"""From quotas to each queue's virtual cells, and their binding to real ones."""
