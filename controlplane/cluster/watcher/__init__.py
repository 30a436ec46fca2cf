"""Keeps the database's copy of the cluster current.

For each kind, a thread lists and watches (`feed`), decodes the fields we need (`wire`) and converts
them to row values (`columns`). The main thread (`process`) commits changes in batches (`store`).
"""
