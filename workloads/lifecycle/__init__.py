"""Decides what to do next about a workload, from its stored status and the observed cluster.

Pure: `workload.decide` updates the status in memory, and returns the actions for the reconciler to
carry out. `attempts.advance` is the life cycle of one attempt, and `driver.Driver` is what it asks
about each kind of object.
"""
