"""Queues the Jobs and pods that other controllers create.

`intake` gives each a Workload row, and `reading` loads what its driver needs in the reconciler's
pass. `receivers` enqueues it when something changes. The other modules are pure.
"""
