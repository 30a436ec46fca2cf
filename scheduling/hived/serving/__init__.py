"""The scheduler extender that kube-scheduler calls."""
