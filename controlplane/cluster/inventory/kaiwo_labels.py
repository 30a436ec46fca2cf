"""The labels that Kaiwo puts on nodes. Pure."""

import re

NODEPOOL = "kaiwo/nodepool"
WORKER = "kaiwo/worker"
GPU_MODEL = "kaiwo/gpu-model"
POOL_NAME = re.compile(r"(?P<vendor>[a-z]+)-(?P<model>.+)-(?P<gpus>\d+)gpu-\d+core-\d+gi")
DEFAULT_TOPOLOGY = {"kaiwo/topology-block": "block-a", "kaiwo/topology-rack": "rack-a"}
