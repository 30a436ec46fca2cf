"""Keeps the database's copy of the cluster current.

One thread a kind lists and watches (`feed`), decodes what we need (`wire`) and turns it into
columns (`columns`). The main thread (`process`) commits what differs, in batches (`store`).
"""
