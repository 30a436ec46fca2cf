"""The words of `status.kueue` in the Settings, which reports the last sync with Kueue."""

SUBJECT = "settings/kueue"  # of its events
READY = "READY"
FAILED = "FAILED"
