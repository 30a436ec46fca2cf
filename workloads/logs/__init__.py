"""A workload's logs: read from its pods while they exist, and afterwards from the stored tail."""

from workloads.logs.reading import LogQuery, read_logs

__all__ = ["LogQuery", "read_logs"]
