"""Imitates the single-node tests: `dcgmi diag --json` and Cellwright's GEMM probe."""

import json

from controlplane.sandbox.kube import Object
from controlplane.sandbox.logs.gang import SIMULATED, jitter, programs, seconds
from controlplane.sandbox.steps import Exit, Node, Print, Run, Script, Sleep

FP32_TFLOPS = {"a100": 19, "h100": 51, "h200": 51, "l4": 13, "mi300x": 95, "mi325x": 98}
_DIAGNOSTIC_FAILED = 226
_TESTS = {
    "Deployment": ["software"],
    "Hardware": ["memory", "diagnostic", "pulse_test"],
    "Integration": ["pcie"],
    "Stress": ["memory_bandwidth", "memtest", "targeted_stress", "targeted_power"],
}


def imitate_dcgm(run: Run) -> Script | None:
    return _diagnose(run) if programs(run)[:2] == ["dcgmi", "diag"] else None


def imitate_gemm(run: Run) -> Script | None:
    return _multiply(run) if "gemm.py" in programs(run) else None


def _diagnose(run: Run) -> Script:
    yield Print(SIMULATED)
    yield Sleep(seconds(run))
    node = run.node
    categories = [
        {"category": category, "tests": [_test(name, node) for name in names]}
        for category, names in _TESTS.items()
    ]
    report = {"DCGM Diagnostic": {"test_categories": categories}, "metadata": {"version": "4.5.2"}}
    yield Print(json.dumps(report, indent="\t", separators=(",", " : ")))
    yield Exit(_DIAGNOSTIC_FAILED if _faults(node) else 0)


def _faults(node: Node) -> dict[tuple[str, int], str]:
    """The node's failure messages, by test name and GPU."""
    faults, found = node.faults, {}
    if faults.xid:
        found["memory", faults.xid_gpu] = f"Detected XID {faults.xid} on GPU {faults.xid_gpu}"
    if faults.gpu_speed < 1:
        found["targeted_stress", 0] = "Max stress level did not reach the target for GPU 0"
    return found


def _test(name: str, node: Node) -> Object:
    results = []
    for gpu in range(node.gpus):
        warning = _faults(node).get((name, gpu))
        status = {"status": "Fail", "warnings": [{"warning": warning}]} if warning else {}
        results.append({"entity_group": "GPU", "entity_id": gpu, "status": "Pass", **status})
    failed = any(result["status"] == "Fail" for result in results)
    return {
        "name": name,
        "results": results,
        "test_summary": {"status": "Fail" if failed else "Pass"},
    }


def _multiply(run: Run) -> Script:
    yield Print(f"{SIMULATED}\n# GEMM probe: {len(run.gpus)} devices, FP32, size 8192")
    yield Sleep(seconds(run))
    node = run.node
    for gpu in range(len(run.gpus)):
        speed = jitter(node.name, gpu) * (node.faults.gpu_speed if gpu == 0 else 1)
        wrong = 17 if node.faults.xid and gpu == node.faults.xid_gpu else 0
        tflops = FP32_TFLOPS.get(node.model or "", 1) * speed
        yield Print(f"GPU {gpu} TFLOPS {tflops:.4f} wrong {wrong}")
    yield Print("# GEMM probe finished")
    yield Exit(1 if node.faults.xid else 0)
