"""The all-reduce probe between two nodes, on their CPUs."""

from tests.e2e.test_certification import finished
from tests.real.harness.images import TORCH
from tests.support.installation import manifest


def test_torch_all_reduce_passes_over_gloo(cellwright):
    spec = {
        "categories": [{"domain": "communication", "variant": "torch-all-reduce"}],
        "image": TORCH,
        "backend": "gloo",
        "gpusPerNode": 1,
        "maxBytes": "1M",
        "numIterations": 2,
        "thresholds": {"busBandwidthGBps": "value > 0"},
    }
    (run,) = cellwright.api.apply(manifest("Certification", "gloo", spec))
    report = finished(cellwright, run)
    assert (report["result"], report["simulated"]) == ("PASSED", False), report
