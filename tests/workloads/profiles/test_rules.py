from dataclasses import replace

import pytest

from controlplane.foundation.quantities import GIB
from scheduling.engine import GpuShare
from scheduling.pod_templates import required_terms
from tests.workloads.render.support import (
    EXAMPLES,
    NVIDIA,
    documents_in,
    facts,
    inline,
    main,
    nodes,
    plan,
    pod,
    refusals,
    template,
)
from workloads.profiles.rules import max_of

JEEVES = documents_in(EXAMPLES / "profile-jeeves.yaml")[0]["spec"]
ROLE, POOL = "node-role.kubernetes.io/jeeves-", "jeeves-graphics-pack/"
SERIES = "node.kubernetes.io/instance-series"


def jeeves(region=None, **spec):
    return plan(facts(nodes(2), profile={**JEEVES, "region": region}), **spec)


def required(rendered):
    (term,) = required_terms(rendered)
    return {"=".join([e["key"], *e.get("values", [])]) for e in term["matchExpressions"]}


def tolerated(rendered):
    assert {each["effect"] for each in rendered["tolerations"]} == {"NoSchedule"}
    return {"=".join(filter(None, [t["key"], t.get("value")])) for t in rendered["tolerations"]}


def gpu_row(priority_class, pool, series, *more_tolerations):
    must_have = {f"{ROLE}gpu", f"{POOL}{pool}", f"{SERIES}={series}"}
    return "gpu-scheduler", priority_class, must_have, {NVIDIA, f"{POOL}{pool}", *more_tolerations}


CPU_ROW = "default-scheduler", "jeeves-cpu-compute", {f"{ROLE}cpu"}, {f"{ROLE}cpu"}
VGPU_ROW = "volcano", "jeeves-gpu-compute", {f"{ROLE}gpu", f"{POOL}vgpu"}, {NVIDIA, f"{POOL}vgpu"}
TABLE = {
    "cpu": ({}, CPU_ROW),
    "the default series": ({"gpus": 1}, gpu_row("jeeves-gpu-compute", "1-2", "pascal")),
    "3 GPUs": ({"gpus": 3, "gpuModels": ["v100"]}, gpu_row("jeeves-gpu-compute", "1-2", "v100")),
    "4 GPUs": ({"gpus": 4, "gpuModels": ["v100"]}, gpu_row("jeeves-gpu-compute", "4-8", "v100")),
    "a100": (
        {"gpus": 8, "gpuModels": ["A100"]},
        gpu_row("jeeves-hpc-compute", "4-8", "a100", "gpu-series=a100"),
    ),
    "a800": ({"gpus": 2, "gpuModels": ["a800"]}, gpu_row("jeeves-a800-compute", "1-2", "a800")),
    "vgpu by series": ({"gpus": 1, "gpuModels": ["vGPU"]}, VGPU_ROW),
    "vgpu by share": ({"sharedGpu": {"percent": 30}}, VGPU_ROW),
    "vGPU with no GPUs is cpu": ({"gpus": 0, "gpuModels": ["vGPU"]}, CPU_ROW),
    "a100 with no GPUs is cpu": ({"gpuModels": ["a100"]}, CPU_ROW),
}


@pytest.mark.parametrize(("spec", "row"), TABLE.values(), ids=TABLE)
def test_the_jeeves_table(spec, row):
    rendered = pod(jeeves(**spec))
    names = rendered["schedulerName"], rendered["priorityClassName"]
    assert (*names, required(rendered), tolerated(rendered)) == row


def test_jeeves_defaults():
    wanted = {"cpu": "1", "memory": "4Gi", "ephemeral-storage": "800Gi"}
    assert main(jeeves())["resources"] == {"requests": wanted, "limits": wanted}


@pytest.mark.parametrize(
    ("asked", "percent", "memory"), [({}, 100, 12), ({"percent": 30, "memory": "5.5Gi"}, 30, 6)]
)
def test_a_shared_gpu(asked, percent, memory):
    planned = jeeves(sharedGpu=asked)
    limits = main(planned)["resources"]["limits"]
    assert {name: amount for name, amount in limits.items() if "/" in name} == {
        "baidu.com/cgpu": "1",
        "baidu.com/cgpu_core": str(percent),
        "baidu.com/cgpu_memory": str(memory),
    }
    marks = template(planned)["metadata"]
    assert marks["labels"]["cce.baidubce.com/baidu-cgpu.affinity"] == "offline"
    assert marks["annotations"]["scheduling.k8s.io/job-enable-oversell"] == "false"
    assert marks["annotations"]["scheduling.volcano.sh/queue-name"] == "default"
    (pods,) = planned.demand.pod_sets
    assert (pods.gpus, pods.share) == (1, GpuShare(percent, memory))


@pytest.mark.parametrize(
    ("region", "series", "gpus", "extra"),
    [
        (None, "a100", 8, {"rdma/hca": 1000}),
        ("other", "a800", 16, {"rdma/hca": 1000}),
        ("klara-2-pek02", "a100", 8, {"mellanox.com/InfiniBand": 1000}),
        (None, "a100", 7, {}),
        (None, "v100", 8, {}),
    ],
)
def test_rdma(region, series, gpus, extra):
    planned = jeeves(region, gpus=gpus, gpuModels=[series])
    limits = main(planned)["resources"]["limits"]
    assert {k: int(v) for k, v in limits.items() if "/" in k and k != NVIDIA} == extra
    assert {k: v for k, v in planned.demand.pod_sets[0].requests.items() if "/" in k} == extra


def test_rules_add_to_what_the_user_wrote():
    own = {"nodeSelector": {"disk": "ssd"}, "tolerations": [{"key": "t", "effect": "NoSchedule"}]}
    rendered = pod(jeeves(**own))
    assert rendered["nodeSelector"] == {"disk": "ssd"}
    assert tolerated(rendered) == {"t", f"{ROLE}cpu"}


def test_series_that_the_rules_tell_apart_cannot_be_mixed():
    assert list(refusals(jeeves, gpus=1, gpuModels=["a100", "a800"])) == ["spec.gpuModels"]
    assert f"{SERIES}=p100=v100" in required(pod(jeeves(gpus=1, gpuModels=["p100", "v100"])))


def test_another_sharing_plugin_needs_no_code():
    profile, workload = documents_in(EXAMPLES / "shared-gpu.yaml")
    planned = plan(facts(profile=profile["spec"]), **workload["spec"])
    assert main(planned)["resources"]["limits"] == {
        "cpu": "1",
        "memory": "8Gi",
        NVIDIA: "1",
        "nvidia.com/gpucores": "25",
        "nvidia.com/gpumem": "10240",
    }
    assert planned.demand.pod_sets[0].vendor == "nvidia"


def test_sharing_needs_a_profile_and_cannot_be_asked_for_behind_its_back():
    assert list(refusals(plan, sharedGpu={"percent": 50})) == ["spec.sharedGpu"]
    resources = {"limits": {"baidu.com/cgpu": 1}}
    assert "sharedGpu" in refusals(jeeves, resources=resources)["spec.resources"]
    assert refusals(jeeves, job=inline({}, {"resources": resources}))


STRATEGIES = {
    ("full", 0): ("7", "33Gi", "9Gi"),
    ("full", 2): ("7", "33Gi", "9Gi"),
    ("halfMemory", 0): ("1", "17Gi", "5Gi"),
    ("halfMemory", 2): ("1", "17Gi", "5Gi"),
    ("heterogeneous", 0): ("7", "33Gi", "9Gi"),
    ("heterogeneous", 2): ("4", "17Gi", "5Gi"),
}


@pytest.mark.parametrize(("case", "requests"), STRATEGIES.items(), ids=map(str, STRATEGIES))
def test_strategies(case, requests):
    strategy, gpus = case
    ask = {"cpu": "7", "memory": "33Gi", "ephemeral-storage": "9Gi"}
    planned = plan(facts(profile={"strategy": strategy}), gpus=gpus, resources={"limits": ask})
    whole = {NVIDIA: "2"} if gpus else {}
    assert main(planned)["resources"] == {
        "requests": dict(zip(ask, requests, strict=True)) | whole,
        "limits": ask | whole,
    }
    assert planned.demand.pod_sets[0].spread == (case == ("heterogeneous", 0))


def test_a_rounded_half_is_never_above_the_limit():
    ask = {"cpu": "500m", "memory": "100Mi"}
    planned = plan(facts(profile={"strategy": "halfMemory"}), resources={"limits": ask})
    assert main(planned)["resources"]["requests"] == ask


def test_merging_returns_the_larger_of_each_and_changes_neither():
    first, second = {"cpu": 4000, "memory": GIB}, {"cpu": 1000, "memory": 8 * GIB, NVIDIA: 1}
    assert max_of(first, second) == {"cpu": 4000, "memory": 8 * GIB, NVIDIA: 1}
    assert first == {"cpu": 4000, "memory": GIB}


def test_an_ask_is_merged_with_the_profiles_floor():
    given = facts(profile={"minimum": {"cpu": 2, "memory": "8Gi", "gpus": 2}})
    resources = {"requests": {"memory": "1Gi"}, "limits": {"cpu": 6, "memory": "2Gi"}}
    wanted = {"cpu": "6", "memory": "8Gi", NVIDIA: "2"}
    amounts = main(plan(given, gpus=1, resources=resources))["resources"]
    assert amounts == {"requests": wanted, "limits": wanted}


PRODUCT = "NVIDIA-H100-80GB-HBM3"
H100 = [
    replace(node, gpus=(replace(node.gpus[0], product=PRODUCT),), labels={"product": PRODUCT})
    for node in nodes(2)
]
MIXED = [*H100, *nodes(1, "a100")]


@pytest.mark.parametrize(
    ("cluster", "in_rule", "asked", "applies"),
    [
        (MIXED, "h100", [PRODUCT], True),
        (MIXED, PRODUCT, ["H100"], True),
        (MIXED, "h100", ["a100"], False),
        (MIXED, "h100", [], False),
        (H100, "h100", [], True),
    ],
)
def test_a_rule_knows_a_series_by_any_of_its_names(cluster, in_rule, asked, applies):
    profile = {"rules": [{"match": {"series": [in_rule]}, "resources": {"rdma/hca": 1}}]}
    planned = plan(facts(cluster, profile=profile), gpus=8, gpuModels=asked)
    assert ("rdma/hca" in main(planned)["resources"]["limits"]) is applies


def test_a_series_is_required_as_the_nodes_spell_it():
    given = facts(MIXED, profile={"seriesLabel": "product"})
    assert required(pod(plan(given, gpus=1, gpuModels=[PRODUCT.lower()]))) == {f"product={PRODUCT}"}
