class SandboxError(Exception):
    """Something could not be started. The message is written for the person who ran it."""
