"""Plans and pods from a few keywords, and containers run as local processes."""

import os
import re
from pathlib import Path

import pytest

from controlplane.cluster.settings_spec import SettingsSpec
from controlplane.foundation.documents import read_documents
from controlplane.foundation.errors import Invalid
from controlplane.foundation.quantities import parse_resources
from controlplane.foundation.schema import validate
from scheduling.engine import GpuPool, NodeSpec
from scheduling.specs import QueueSpec
from workloads.profiles.spec import ProfileSpec
from workloads.render import Facts, Identity, make_plan, render_attempt
from workloads.spec import read_workload
from workloads.spec.companions import attach_companions

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"
IDENTITY = Identity("train", "default", "0a1b2c3d-0000-4000-8000-000000000000", "inst", "a@b.com")
NVIDIA, AMD = "nvidia.com/gpu", "amd.com/gpu"
AWKWARD = "-a 'b' \"c\" $(HOME) $(touch pwned) `id` $$ ; &\nd"


def nodes(count, model="h100", gpus=8, *, resource=None, cpu=128, memory="2000Gi", more=(), **spec):
    resource = resource or (AMD if model.startswith("mi") else NVIDIA)
    pools = (GpuPool(model, gpus, "", resource.partition(".")[0], resource, 80),) if gpus else ()
    allocatable = parse_resources({"cpu": cpu, "memory": memory, **dict(more)})
    return [NodeSpec(f"{model}-{gpus}-{i}", pools, allocatable, **spec) for i in range(count)]


CLUSTER = [*nodes(16), *nodes(2, "mi300x"), *nodes(1, "cpu", 0, cpu=32, memory="128Gi")]


def facts(cluster=CLUSTER, *, queue=(), settings=(), profile=None, **more):
    return Facts(
        nodes=cluster,
        queue=None if queue is None else validate(QueueSpec, dict(queue)),
        settings=validate(SettingsSpec, dict(settings)),
        profile=None if profile is None else validate(ProfileSpec, profile),
        **{"has_operator": True, **more},
    )


def workload(metadata=(), **spec):
    return {"metadata": {"name": "train", **dict(metadata)}, "spec": {"image": "img", **spec}}


def plan_of(document, given=None):
    return make_plan(read_workload(document)[0], given or facts())


def plan(given=None, /, **spec):
    return plan_of(workload(**spec), given)


def inline(*containers, metadata=(), **pod):
    """An inline Job's or Deployment's body."""
    named = [{"name": f"c{at}", **each} for at, each in enumerate(containers or [{}])]
    template = {"metadata": dict(metadata), "spec": {"containers": named, **pod}}
    return {"spec": {"template": template}}


def controller(planned, slots=()):
    return render_attempt(planned, IDENTITY, 1, slots)[-1]


def template(planned, slots=()):
    return controller(planned, slots)["spec"]["template"]


def pod(planned, slots=()):
    return template(planned, slots)["spec"]


def main(planned, slots=()):
    return pod(planned, slots)["containers"][0]


def slots_on(*names, resource=NVIDIA):
    return [{"podSet": "workers", "node": name, "resource": resource} for name in names]


def refusals(action, *args, **kwargs):
    """By path, the messages of the error that the action must raise."""
    with pytest.raises(Invalid) as caught:
        action(*args, **kwargs)
    return {error.path: error.message for error in caught.value.errors}


def documents_in(path):
    return [document.data for document in read_documents(path.read_bytes())]


def workloads_in(path):
    """Its documents, with the Services and ConfigMaps inside their workloads."""
    documents = read_documents(path.read_bytes())
    attached = attach_companions(documents)
    return [document.data for document in documents if document.number not in attached]


def expand(text, variables):
    """What the kubelet makes of a word of a command, or of a variable's value."""

    def replace(found):
        return "$" if found[0] == "$$" else variables.get(found[1], found[0])

    return re.sub(r"\$\$|\$\(([^)]*)\)", replace, text)


def environment(container, *, index=0, secrets=()):
    variables = {}
    for each in container.get("env", []):
        source = each.get("valueFrom", {})
        if reference := source.get("secretKeyRef"):
            variables[each["name"]] = secrets[reference["name"]][reference["key"]]
        elif "fieldRef" in source:
            assert "job-completion-index" in source["fieldRef"]["fieldPath"]
            variables[each["name"]] = str(index)
        else:
            variables[each["name"]] = expand(each.get("value", ""), variables)
    return variables


def as_process(container, *, swaps=(), path=(), **options):
    """`args` and `env` for subprocess. `swaps` stand in for mounts and for the cluster's DNS."""

    def swapped(text):
        for old, new in dict(swaps).items():
            text = text.replace(old, str(new))
        return text

    variables = environment(container, **options)
    words = [*container["command"], *container.get("args", [])]
    search = os.pathsep.join([*map(str, path), os.environ["PATH"]])
    return {
        "args": [swapped(expand(word, variables)) for word in words],
        "env": {"PATH": search, **{name: swapped(value) for name, value in variables.items()}},
    }
