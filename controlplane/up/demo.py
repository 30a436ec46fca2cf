"""A few teams at work, so that a new sandbox has something to show."""

import json
import time
from collections import Counter
from dataclasses import dataclass, field

from django.db import transaction

from controlplane.accounts.models import User
from controlplane.accounts.users import create_user
from controlplane.cluster import heartbeats
from controlplane.foundation.documents import read_documents
from controlplane.foundation.errors import CellwrightError
from controlplane.foundation.schema import Json
from controlplane.sandbox import faults
from controlplane.sandbox.hardware import CPU_ONLY, Layout
from controlplane.up.data_dir import DataDir
from controlplane.up.options import UpError
from controlplane.web.applying import apply_documents
from scheduling.models import Queue
from workloads.models import Workload

USER_PREFIX = "demo-"
INVENTORY_SECONDS = 120

# GPUs are counted in units of a sixteenth of a model's, so that the demo fits most sandboxes.
UNITS = 16
MAX_UNIT = 32

TRAINING = 'for step in $(seq 100000); do echo "[simulated] step $step"; sleep 60; done'
RECLAIM = {"enabled": True, "gracePeriod": "2m"}


@dataclass(frozen=True, slots=True)
class Work:
    name: str
    units: float
    spec: Json = field(default_factory=dict)
    simulate: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Team:
    name: str
    description: str
    model: int  # 0 for the sandbox's first GPU model, 1 for its second
    quota: int
    work: list[Work]


TEAMS = [
    Team(
        "research",
        "Uses all of its quota, and borrows more.",
        model=0,
        quota=6,
        work=[
            Work("pretrain", 4, {"framework": "torch", "priority": 100}),
            Work("ablation", 2, {"priority": 50}, {"utilization": "64"}),
            Work("sweep-1", 1),
            Work("sweep-2", 1),
            Work("sweep-3", 0.5, {"priority": -1}),
        ],
    ),
    Team(
        "vision",
        "Has an idle notebook, and a job that waits for its own quota.",
        model=0,
        quota=4,
        work=[
            Work("finetune", 2, {"framework": "torch"}),
            Work(
                "notebook",
                0.25,
                {"entrypoint": "jupyter lab", "idle": RECLAIM},
                {"idle": "true", "duration": "720h"},
            ),
            Work("smoke-test", 0.125, {"entrypoint": "sleep 5; echo passed"}),
            Work("full-run", 4, {"borrow": False}),
        ],
    ),
    Team(
        "inference",
        "Serves a model, and lends the rest.",
        model=1,
        quota=8,
        work=[
            Work("chat", 2, {"type": "service", "entrypoint": "vllm serve"}, {"utilization": "41"}),
            Work("batch-scoring", 4),
            Work("quantize", 0.5, {"entrypoint": "sleep 5; echo 'No such checkpoint'; exit 1"}),
        ],
    ),
]


def is_present() -> bool:
    return Workload.objects.filter(owner__username__in=[_username(team) for team in TEAMS]).exists()


def run(data: DataDir) -> None:
    """Add the demo atomically, unless there are already workloads or queues."""
    if Workload.objects.exists() or Queue.objects.exclude(name="default").exists():
        return
    deadline = time.monotonic() + INVENTORY_SECONDS
    while not heartbeats.inventory_ready():
        if time.monotonic() > deadline:
            raise UpError("The watcher has not listed the sandbox's nodes.")
        time.sleep(0.1)
    try:
        load(data.load().size.layout)
    except CellwrightError as error:
        raise UpError(f"It does not fit this sandbox: {error}") from None


@transaction.atomic
def load(layout: Layout) -> None:
    gpus: Counter[str] = Counter()
    for group in layout.groups:
        gpus[group.model] += group.count * group.gpus
    models = [model for model in gpus if model != CPU_ONLY and gpus[model] >= UNITS]
    for team in TEAMS:
        if team.model < len(models):
            model = models[team.model]
            power_of_two = 2 ** ((gpus[model] // UNITS).bit_length() - 1)
            _add_team(team, model, unit=min(power_of_two, MAX_UNIT))


def _add_team(team: Team, model: str, unit: int) -> None:
    user = create_user(_username(team), actor=None)
    queue = {
        "description": f"Demo. {team.description}",
        "teams": [team.name],
        "quota": [{"gpuModel": model, "gpus": team.quota * unit}],
    }
    _apply(None, "Team", {"name": team.name}, {"members": [user.username]})
    _apply(None, "Queue", {"name": team.name}, queue)
    for work in team.work:
        spec = {
            "queue": team.name,
            "image": f"example/{work.name}:1",
            "entrypoint": TRAINING,
            "gpus": max(int(work.units * unit), 1),
            "gpuModels": [model],
            **work.spec,
        }
        annotations = {faults.PREFIX + key: value for key, value in work.simulate.items()}
        _apply(user, "Workload", {"name": work.name, "annotations": annotations}, spec)


def _apply(actor: User | None, kind: str, metadata: Json, spec: Json) -> None:
    document = {"apiVersion": "cellwright/v1", "kind": kind, "metadata": metadata, "spec": spec}
    apply_documents(read_documents(json.dumps(document)), actor=actor)


def _username(team: Team) -> str:
    return USER_PREFIX + team.name
