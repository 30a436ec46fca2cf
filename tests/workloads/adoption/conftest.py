import pytest

from controlplane.cluster.models import Node
from tests.support import wait_for
from tests.workloads.adoption.test_drivers import Adopter


@pytest.fixture
def plant(kube, watcher):
    for name in ("n1", "n2"):
        kube.add_node(name)
    wait_for(lambda: Node.objects.filter(ready=True, taints=[]).count() == 2)
    return Adopter()
