"""What the simulated kubelet is held to is what a real one does."""

import pytest

from tests.real.harness.images import BASE
from tests.support.kubelet_cases import CASES, outcome


@pytest.mark.parametrize("case", CASES)
def test_a_pod_ends_as_under_a_simulated_kubelet(kube, case):
    assert outcome(kube, "node1", BASE, case) == CASES[case].outcome
