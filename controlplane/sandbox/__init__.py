"""A local Kubernetes: a real control plane on loopback, with simulated GPU nodes."""
