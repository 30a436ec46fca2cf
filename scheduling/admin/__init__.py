"""The admin's pages for queues, priority classes and the scheduler's records."""

from scheduling.admin import priorities, queues, records

__all__ = ["priorities", "queues", "records"]
