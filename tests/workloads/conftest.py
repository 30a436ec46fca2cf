import pytest

from controlplane.cluster.models import Node
from tests.support import wait_for
from tests.workloads.plant import Plant


@pytest.fixture
def plant(kube, watcher):
    kube.add_node("n1")
    wait_for(lambda: Node.objects.filter(ready=True, taints=[]).exists())
    return Plant()
