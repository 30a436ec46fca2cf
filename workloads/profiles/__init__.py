"""Resource profiles: admin rules that set a pod's requests, limits and placement."""
