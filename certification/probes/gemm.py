"""Multiplies FP32 matrices on every GPU at once, and prints each one's TFLOPS and wrong values."""

from __future__ import annotations

import argparse
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

PRODUCTS_PER_SAMPLE = 20
SECONDS_PER_LINE = 10


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1800)
    parser.add_argument("--size", type=int, default=8192)
    parser.add_argument("--cpu", action="store_true", help="try the probe without a GPU")
    return parser.parse_args()


def sample(left: Any, right: Any, product: Any) -> tuple[float, int]:
    """TFLOPS, and how many rows of the last product are wrong."""
    expected = (left.double() @ right.double().sum(dim=1)).cpu()  # also waits for the device
    start = time.perf_counter()
    for _ in range(PRODUCTS_PER_SAMPLE):
        torch.matmul(left, right, out=product)
    if product.is_cuda:
        torch.cuda.synchronize(product.device)
    seconds = time.perf_counter() - start
    wrong = int((product.double().sum(dim=1).cpu() != expected).sum())
    return 2 * len(left) ** 3 * PRODUCTS_PER_SAMPLE / seconds / 1e12, wrong


def burn(device: Any, size: int, seconds: float) -> int:
    # Small whole numbers multiply exactly, so any difference is a fault.
    left, right = (torch.randint(-8, 9, (size, size), device=device).float() for _ in range(2))
    product = torch.empty_like(left)
    end, all_wrong = time.monotonic() + seconds, 0
    while True:
        line_end = min(time.monotonic() + SECONDS_PER_LINE, end)
        samples = [sample(left, right, product)]
        while time.monotonic() < line_end:
            samples.append(sample(left, right, product))
        best, wrong = max(tflops for tflops, _ in samples), sum(count for _, count in samples)
        all_wrong += wrong
        print(f"GPU {device.index or 0} TFLOPS {best:.4f} wrong {wrong}\n", end="", flush=True)
        if time.monotonic() >= end:
            return all_wrong


def main() -> int:
    arguments = parse_arguments()
    torch.backends.cuda.matmul.allow_tf32 = False
    gpus = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    devices = [torch.device("cpu")] if arguments.cpu else gpus
    if not devices:
        sys.exit("PyTorch finds no GPU in this container.")
    print(f"# GEMM probe: {len(devices)} devices, FP32, size {arguments.size}", flush=True)
    with ThreadPoolExecutor(len(devices)) as pool:
        wrong = sum(pool.map(lambda each: burn(each, arguments.size, arguments.seconds), devices))
    print("# GEMM probe finished", flush=True)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
