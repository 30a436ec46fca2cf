"""Calls to the API server, and the permissions that they need."""
