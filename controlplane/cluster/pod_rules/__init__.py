"""Predicts how Kubernetes' admission, quotas and scheduler will treat a pod."""
