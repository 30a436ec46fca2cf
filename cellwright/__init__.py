"""The client commands. They need no Django, Celery or Kubernetes, and none of the server's code."""
