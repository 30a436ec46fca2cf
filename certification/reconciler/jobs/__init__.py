"""The controller of Jobs: each runs one test on one group of nodes, as a workload."""
