"""Times and checks all-reduce over NCCL, RCCL or gloo, and prints nccl-tests' table.

Start it with torchrun, one process for each GPU.
"""

from __future__ import annotations

import argparse
import os
import socket
import sys
import time
from typing import Any

import torch
import torch.distributed as dist

FLOAT_BYTES = 4
LINE_BYTES = 512
WARMUP_ITERATIONS = 3
HEADER = """\
#
#                                                              out-of-place
#       size         count      type   redop    root     time   algbw   busbw  #wrong
#        (B)    (elements)                               (us)  (GB/s)  (GB/s)"""


def parse_bytes(text: str) -> int:
    scale = 1024 ** ("KMGT".find(text[-1].upper()) + 1)
    return int(text.rstrip("KMGTkmgt")) * scale


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-b", "--min-bytes", type=parse_bytes, default="8")
    parser.add_argument("-e", "--max-bytes", type=parse_bytes, default="1G")
    parser.add_argument("-n", "--iterations", type=int, default=20)
    parser.add_argument("-N", "--cycles", type=int, default=1)
    parser.add_argument("--backend", choices=["auto", "nccl", "gloo"], default="auto")
    return parser.parse_args()


def join_group(backend: str) -> Any:
    """Join the group and return this rank's device. On ROCm, `nccl` is RCCL and `cuda` is HIP."""
    if backend == "auto":
        backend = "nccl" if torch.cuda.is_available() else "gloo"
    device = torch.device("cpu")
    if backend == "nccl":
        if not torch.cuda.is_available():
            sys.exit("Test failure: PyTorch finds no GPU in this container.")
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        torch.cuda.set_device(device)
    dist.init_process_group(backend)
    return device


def log(text: str) -> None:
    if dist.get_rank() == 0:
        print(text, flush=True)


def reduce(value: float, operation: Any, device: Any) -> float:
    tensor = torch.tensor([value], dtype=torch.float64, device=device)
    dist.all_reduce(tensor, op=operation)
    return float(tensor.item())


def gather_lines(line: str, device: Any) -> list[str]:
    """Gather a line from every rank. all_gather_object needs NumPy, which may be missing."""
    padded = line.encode()[:LINE_BYTES].ljust(LINE_BYTES)
    mine = torch.tensor(list(padded), dtype=torch.uint8, device=device)
    lines = [torch.empty_like(mine) for _ in range(dist.get_world_size())]
    dist.all_gather(lines, mine)
    return [bytes(each.tolist()).decode(errors="replace").rstrip() for each in lines]


def print_preamble(device: Any) -> None:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    mine = (
        f"#  Rank {dist.get_rank():2} Group  0 Pid {os.getpid():6} on {socket.gethostname()} "
        f"device {device.index or 0:2} {name}"
    )
    ranks = gather_lines(mine, device)
    log("# Collective test starting: all_reduce_perf")
    log(f"# PyTorch {torch.__version__} over {dist.get_backend()}\n#\n# Using devices")
    log("\n".join(ranks))
    if device.type == "cpu":
        log("# Using network Socket")


def largest_size(wanted: int, device: Any) -> int:
    """Cap the message size at half the free memory, leaving room to check the result."""
    free = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 2 * wanted
    largest = int(reduce(min(wanted, free // 2), dist.ReduceOp.MIN, device))
    if largest < wanted:
        log(f"# Reducing maxBytes to {largest} due to memory limitation")
    return largest


def count_wrong(buffer: Any) -> int:
    # Small whole numbers add up exactly in any order.
    ranks = range(dist.get_world_size())
    buffer.fill_(dist.get_rank() % 251 + 1)
    dist.all_reduce(buffer)
    expected = sum(rank % 251 + 1 for rank in ranks)
    wrong = sum(int((part != expected).sum()) for part in buffer.split(2**24))
    return int(reduce(wrong, dist.ReduceOp.SUM, buffer.device))


def time_all_reduce(buffer: Any, iterations: int) -> float:
    """Seconds for one operation, on the slowest rank."""
    buffer.zero_()
    for _ in range(WARMUP_ITERATIONS):
        dist.all_reduce(buffer)
    reduce(0, dist.ReduceOp.SUM, buffer.device)  # every rank and device is now idle
    start = time.perf_counter()
    for _ in range(iterations):
        dist.all_reduce(buffer)
    if buffer.is_cuda:
        torch.cuda.synchronize()
    return reduce((time.perf_counter() - start) / iterations, dist.ReduceOp.MAX, buffer.device)


def main() -> int:
    arguments = parse_arguments()
    device = join_group(arguments.backend)
    print_preamble(device)
    largest = largest_size(arguments.max_bytes, device)
    smallest = min(max(arguments.min_bytes, FLOAT_BYTES), largest)
    sizes = [smallest << power for power in range((largest // smallest).bit_length())]
    memory = torch.empty(max(sizes[-1] // FLOAT_BYTES, 1), dtype=torch.float32, device=device)
    ranks = dist.get_world_size()
    bus_bandwidths, all_wrong = [], 0
    log(HEADER)
    for size in sizes * arguments.cycles:
        buffer = memory[: max(size // FLOAT_BYTES, 1)]
        wrong = count_wrong(buffer)
        seconds = time_all_reduce(buffer, arguments.iterations)
        # A lone rank moves no data, so it has no bandwidth to report.
        algorithm = size / seconds / 1e9 if ranks > 1 else 0.0
        bus_bandwidths.append(algorithm * 2 * (ranks - 1) / ranks)
        all_wrong += wrong
        log(
            f"{size:12} {buffer.numel():13}     float     sum      -1 {seconds * 1e6:8.1f} "
            f"{algorithm:7.4f} {bus_bandwidths[-1]:7.4f} {wrong:7}"
        )
    log(f"# Out of bounds values : {all_wrong} {'FAILED' if all_wrong else 'OK'}")
    log(f"# Avg bus bandwidth    : {sum(bus_bandwidths) / len(bus_bandwidths):.4f}")
    dist.destroy_process_group()
    return 1 if all_wrong else 0


if __name__ == "__main__":
    sys.exit(main())
