"""Parses the log of our GEMM (matrix multiplication) probe."""

import re

from certification.logs.lines import Line, to_number
from certification.records import Record

_HEADER = re.compile(r"# GEMM probe: (\d{1,3}) devices")
_SAMPLE = re.compile(r"GPU (\d{1,3}) TFLOPS (\S+) wrong (\d{1,20})")
_FOOTER = "# GEMM probe finished"


class Gemm(Record):
    devices: int | None = None
    best_tflops: dict[int, float] = {}  # by GPU index
    wrong_gpus: list[int] = []
    finished: bool = False

    @property
    def slowest(self) -> float | None:
        return min(self.best_tflops.values(), default=None)

    @property
    def problem(self) -> str | None:
        if self.wrong_gpus:
            return f"GPU {', '.join(map(str, self.wrong_gpus))} computed wrong values."
        if not self.finished or not self.best_tflops:
            return "The log is cut off: the probe did not finish."
        if len(self.best_tflops) != self.devices:
            return f"Only {len(self.best_tflops)} of {self.devices} GPUs reported."
        return None


class GemmReader:
    def __init__(self) -> None:
        self._gemm = Gemm()

    def feed(self, line: Line) -> None:
        gemm = self._gemm
        if "GEMM probe" in line.text:
            if header := _HEADER.search(line.text):
                gemm.devices = int(header[1])
            gemm.finished = _FOOTER in line.text
        elif gemm.devices and (sample := _SAMPLE.search(line.text)):
            gpu = int(sample[1])
            gemm.best_tflops[gpu] = max(gemm.best_tflops.get(gpu, 0), to_number(sample[2]) or 0.0)
            if int(sample[3]) and gpu not in gemm.wrong_gpus:
                gemm.wrong_gpus.append(gpu)

    def result(self) -> Gemm:
        return self._gemm
