"""Models of the Kubernetes objects that a workload's spec can embed.

They are written out, not passed through, for two reasons: a mistake is refused at submit with its
path, without asking the cluster; and a field that is not here can never reach a pod unchecked.
"""
