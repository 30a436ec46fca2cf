"""The exporters' metrics that we read, and the valid range of each."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

# NVIDIA's "no value" sentinels start here, and AMD's widest one is above it.
_BLANK = 2_147_483_632


Quantity = Literal[
    "activity",  # enough by itself to show that a GPU is idle
    "hint",  # one engine's load: it can show only that a GPU is busy
    "memory_used",
    "memory_free",
    "memory_reserved",
    "memory_total",
    "power",
    "temperature",
    "xid",
    "row_remap_failure",
    "uncorrectable_ecc",
    "uncorrectable_rows",
    "health",
]


@dataclass(frozen=True, slots=True)
class Metric:
    quantity: Quantity
    maximum: float
    scale: float = 1
    blanks: tuple[float, ...] = ()  # markers for "not supported" that lie within the range
    whole_card: bool = False  # not valid for a MIG instance, or any partition but the first
    profiling: bool = False


_NVIDIA = {
    "DEV_GPU_UTIL": Metric("activity", 100, whole_card=True),
    "PROF_GR_ENGINE_ACTIVE": Metric("activity", 1, 100, profiling=True),
    "PROF_PIPE_TENSOR_ACTIVE": Metric("hint", 1, 100),
    "PROF_SM_ACTIVE": Metric("hint", 1, 100),
    "DEV_ENC_UTIL": Metric("hint", 100),
    "DEV_DEC_UTIL": Metric("hint", 100),
    "DEV_FB_USED": Metric("memory_used", 10**7),
    "DEV_FB_FREE": Metric("memory_free", 10**7),
    "DEV_FB_RESERVED": Metric("memory_reserved", 10**7),
    "DEV_POWER_USAGE": Metric("power", 10_000),
    "DEV_GPU_TEMP": Metric("temperature", 200),
    "DEV_XID_ERRORS": Metric("xid", 10_000),
    "DEV_ROW_REMAP_FAILURE": Metric("row_remap_failure", 1),
    "DEV_ECC_DBE_VOL_TOTAL": Metric("uncorrectable_ecc", _BLANK - 1),
    "DEV_UNCORRECTABLE_REMAPPED_ROWS": Metric("uncorrectable_rows", _BLANK - 1),
}
_AMD = {
    "gfx_activity": Metric("activity", 100, whole_card=True),
    "gfx_busy_instantaneous": Metric("activity", 100),
    "used_vram": Metric("memory_used", 10**7),
    "total_vram": Metric("memory_total", 10**7),
    "power_usage": Metric("power", 10_000, whole_card=True),
    "junction_temperature": Metric("temperature", 200),
    "ecc_uncorrect_total": Metric("uncorrectable_ecc", _BLANK - 1, blanks=(65535,)),
    "health": Metric("health", 1),
}

# For PromQL. AMD's names take a configurable prefix.
NAME_PATTERN = f"DCGM_FI_({'|'.join(_NVIDIA)})|(.+_)?gpu_({'|'.join(_AMD)})"


@lru_cache(maxsize=4096)
def metric_named(name: str) -> Metric | None:
    if name.startswith("DCGM_FI_"):
        return _NVIDIA.get(name.removeprefix("DCGM_FI_"))
    _, found, short = f"_{name}".rpartition("_gpu_")
    return _AMD.get(short) if found else None
