"""What Kubernetes' admission, quotas and scheduler make of a pod."""
