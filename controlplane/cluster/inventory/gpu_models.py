"""GPU resources and model names. Pure, so that the engine and the renderers can use it."""

import re
from collections.abc import Mapping
from functools import lru_cache

WHOLE_GPU_RESOURCES = {"nvidia": "nvidia.com/gpu", "amd": "amd.com/gpu"}

_GPU_RESOURCE = re.compile(
    r"(?P<nvidia>nvidia\.com/(gpu|mig-.+|.+\.shared))|amd\.com/(gpu|[a-z]px_nps\d+)"
)
_BRANDS = {"nvidia", "amd", "tesla", "geforce", "quadro", "instinct", "radeon", "grid"}
_SERIES = {"rtx", "gtx", "rx", "pro", "titan"}
_VARIANTS = {"ti", "super", "ada", "xt", "xtx"}


@lru_cache(maxsize=256)
def gpu_vendor(resource: str) -> str:
    """Return nvidia or amd for a GPU, MIG slice or partition resource, and otherwise ""."""
    match = _GPU_RESOURCE.fullmatch(resource)
    return ("nvidia" if match["nvidia"] else "amd") if match else ""


def gpu_requests(amounts: Mapping[str, int]) -> dict[str, int]:
    return {name: amount for name, amount in amounts.items() if amount and gpu_vendor(name)}


def short_name(product: str) -> str:
    """Shorten a product name: NVIDIA-H100-80GB-HBM3 to h100, AMD_Instinct_MI300X_OAM to mi300x."""
    words = [word for word in re.findall(r"[a-z0-9]+", product.lower()) if word not in _BRANDS]
    numbered = next((at for at, word in enumerate(words) if re.search(r"\d", word)), None)
    if numbered is None:
        return "".join(words)
    series = [word for word in words[:numbered] if word in _SERIES]
    variants = [word for word in words[numbered + 1 :] if word in _VARIANTS]
    # Kaiwo's label joins the brand to the name, as in teslav100.
    return re.sub(r"^(nvidia|tesla)+", "", "".join([*series, words[numbered], *variants]))


def spelling(name: str) -> str:
    """Normalize a model name by dropping case, punctuation and the brand."""
    letters = re.sub(r"[^a-z0-9]", "", name.lower())
    return re.sub(rf"^({'|'.join(sorted(_BRANDS))})+", "", letters) or letters


@lru_cache(maxsize=4096)
def model_matches(wanted: str, model: str, product: str = "") -> bool:
    """Whether a user's name means this model: h100, NVIDIA-H100-80GB-HBM3 or Kaiwo's teslav100."""
    return bool(spelling(wanted)) and spelling(wanted) in (spelling(model), spelling(product))
