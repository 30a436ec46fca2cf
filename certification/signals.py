"""Signals, sent inside the transaction that made the change."""

from django.dispatch import Signal

# run: Certification, which has just got its result
run_finished = Signal()
