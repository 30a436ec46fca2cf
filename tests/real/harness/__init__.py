"""Real Kubernetes nodes on this machine. `make test-real` runs this package."""
