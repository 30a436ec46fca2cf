"""Where things are inside the tests' namespaces. No route leads out of them."""

from pathlib import Path

STATE = Path("/run/cellwright-real")  # in memory, and seen by every node

# The address of pytest, the API server and whatever a test starts beside them.
HUB = "10.77.0.1"
API_SERVICE = "10.96.0.1"


def node_address(number):
    return f"10.77.0.{10 + number}"


def pod_subnet(number):
    return f"10.78.{number}.0/24"
