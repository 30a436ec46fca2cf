import json
import subprocess
import sys
from importlib.util import find_spec

import pytest
from click.testing import CliRunner

from cellwright.cli import main
from certification.catalog import built_in_categories
from certification.logs.training import Mean, Segment
from certification.planning.preview import first_job
from certification.planning.render import Identity, render_dependencies, render_workload
from certification.spec.options import Options
from certification.verdicts.stalls import find_stall
from certification.verdicts.thresholds import Finding, judge
from tests.certification.samples import built, category, gpu_nodes, measured
from tests.support.servers import unavailable


def certify(*flags):
    return CliRunner().invoke(main, ["certify", *flags], env={"CELLWRIGHT_DATA_DIR": "/nowhere"})


@pytest.mark.parametrize("platform", ["onprem", "aws", "gcp", "azure", "oci"])
@pytest.mark.parametrize("architecture", ["h100", "gb300"])
def test_every_category_renders_a_valid_workload_offline(platform, architecture):
    flags = [f"--category={key}" for key in built_in_categories()]
    where = [f"--platform={platform}", f"--gpu-arch={architecture}", "--num-nodes=8"]
    result = certify("--render", "-o", "json", *flags, *where)
    assert result.exit_code == 0, result.output
    jobs = json.loads(result.stdout)["items"]
    assert [job["rendered"][-1]["kind"] for job in jobs] == ["Workload"] * len(flags)


def test_the_catalogue_is_listed_without_a_server():
    assert "communication/torch-all-reduce" in certify("--list").stdout


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["-c", "a/b", "-f", "x.yaml"],
        ["-c", "a/b", "--cleanup"],
        ["-c", "a/b", "--render"],
        ["-c", "compute/cutlass-gemm", "--render", "--option", "maxBytes=1G"],
    ],
)
def test_bad_flags_exit_with_2(flags):
    assert certify(*flags).exit_code == 2


def test_each_job_gets_its_own_copy_of_what_its_template_names():
    shared = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "store"}}
    spec = {"categories": [category("communication/torch-all-reduce", dependencies=[shared])]}
    blueprint = built(spec, gpu_nodes(2, "gb200")).blueprint
    job = Identity("job", "default", "abcdef12-0", "workflow")

    (service,), (probe, domain) = render_dependencies(blueprint, job)
    workload = render_workload(blueprint, job, size=2, mnnvl=False)["spec"]

    pod = workload["job"]["spec"]["template"]["spec"]
    assert service["metadata"]["name"] == "store"
    assert pod["volumes"] == [{"name": "probe", "configMap": {"name": probe["metadata"]["name"]}}]
    channel = domain["spec"]["channel"]["resourceClaimTemplate"]["name"]
    assert pod["resourceClaims"][0]["resourceClaimTemplateName"] == channel == "nvlink-abcdef12"
    assert {"name": "NCCL_MNNVL_ENABLE", "value": "0"} in workload["env"]


STEPPING = {"warm": True, "last_step": 20, "last_step_at": 2000.0, "step_time": Mean(2.0, 1)}
STALLS = {  # the segment, when the workload began to run, and the last moment without a stall
    "from the application's start": (Segment(started_at=1100.0), 1000, 1100 + 1200 + 20),
    "never from before it ran": (Segment(started_at=1.0), 1000, 1000 + 1200 + 20),
    "between steps": (Segment(**STEPPING), 1000, 2000 + 3 * 2 * 10 + 20),
}


@pytest.mark.parametrize(("segment", "running_since", "limit"), STALLS.values(), ids=STALLS)
def test_stalls(segment, running_since, limit):
    options = Options(stall_multiplier=3, sample_interval="10s", startup_stall_timeout_seconds=1200)
    assert find_stall(segment, options, 10, running_since, limit) is None
    assert "No step" in find_stall(segment, options, 10, running_since, limit + 1)


def rendered_probe(tmp_path, key, **options):
    """The blueprint, and the Job's command with its mounted file written to a folder."""
    if find_spec("torch") is None:
        unavailable("PyTorch is not installed")
    result = built({"categories": [category(key, **options)]}, gpu_nodes(1, gpus=2))
    files, workload = first_job(result, "probe", "default")
    for name, source in files["data"].items():
        (tmp_path / name).write_text(source)
    command = [word.replace("/probe", str(tmp_path)) for word in workload["spec"]["command"]]
    return result.blueprint, command[1:]


def run_python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return measured(done.stdout)


def test_the_all_reduce_probe_runs_as_two_processes_over_gloo(tmp_path):
    options = {"backend": "gloo", "maxBytes": "256K", "numIterations": 2}
    thresholds = {"busBandwidthGBps": "value > 0"}
    key = "communication/torch-all-reduce"
    blueprint, arguments = rendered_probe(tmp_path, key, thresholds=thresholds, **options)

    loopback = ["--standalone", "--local-addr=127.0.0.1"]
    measurement = run_python("-m", "torch.distributed.run", *loopback, *arguments)

    (run,) = measurement.nccl.runs
    assert (run.collective, run.ranks, run.sizes[-1].bytes) == ("all_reduce", 2, 256 * 1024)
    assert judge(measurement, blueprint.thresholds()).finding is Finding.MET
    assert judge(measurement, {"busBandwidthGBps": "value >= 400"}).finding is Finding.VIOLATED


def test_the_gemm_probe_runs_and_a_cpu_is_below_the_floor(tmp_path):
    blueprint, arguments = rendered_probe(tmp_path, "compute/cutlass-gemm")
    measurement = run_python(*arguments, "--cpu", "--size=128", "--seconds=0")
    assert judge(measurement, blueprint.thresholds()).finding is Finding.VIOLATED
