"""What can go wrong in a call to Kubernetes."""

from controlplane.foundation.errors import CellwrightError


class ClusterError(CellwrightError):
    """The cluster did not do what was asked."""


class Unreachable(ClusterError):
    """No answer, or one that says to try again: the network, a 5xx, a 429 or stale credentials."""

    def __init__(self, message: str, *, answered: bool = False) -> None:
        super().__init__(message)
        self.answered = answered  # then it may be about this one request, and not the cluster


class Rejected(ClusterError):
    """The API server understood the request and refused it."""

    def __init__(self, message: str, status: int = 400, reason: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.status = status
        self.reason = reason  # Kubernetes' own: Forbidden, Invalid, Conflict, Expired


class AlreadyExists(Rejected):
    """An object of that kind has the name."""


class Missing(Rejected):
    """The object, its namespace or its whole kind does not exist."""


class ObserveOnly(ClusterError):
    """A write was asked for in observe mode."""
