"""The README's training manifest, with a real PyTorch program."""

import re
from pathlib import Path

import yaml

from tests.real.harness.images import BUSYBOX, TORCH
from tests.real.jobs import log_of, open_disk, wait_for_files

README = Path(__file__).resolve().parents[2] / "README.md"
STEPS = 20
TRAIN = f"""
import os, pathlib, signal, time, torch, torch.distributed as group

stopping = torch.zeros(1)
signal.signal(signal.SIGTERM, lambda *_: stopping.fill_(1))
group.init_process_group("gloo")
out, is_first = pathlib.Path("/out"), group.get_rank() == 0
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))
optimizer = torch.optim.SGD(model.parameters(), lr=0.25)
step = 0
if resumed := (out / "checkpoint").exists():
    saved = torch.load(out / "checkpoint")
    model.load_state_dict(saved["model"])
    step = saved["step"]
    print(f"resumed from step {{step}}")
while step < {STEPS}:
    # The first attempt idles half way, so that it is still there to be preempted.
    if resumed or step < {STEPS} // 2:
        optimizer.zero_grad()
        (model(torch.ones(1)) - 3).square().sum().backward()
        optimizer.step()
        step += 1
    else:
        (out / "half-way").touch()
        time.sleep(0.1)
    agreed = stopping.clone()
    group.all_reduce(agreed)
    if agreed:
        if is_first:
            torch.save({{"model": model.state_dict(), "step": step}}, out / "checkpoint")
        break
else:
    weight = model.module.weight.item()
    print(f"{{group.get_world_size()}} ranks of user {{os.getuid()}}: {{weight:.3f}}")
group.destroy_process_group()
"""


def test_it_is_preempted_saves_resumes_and_completes(cellwright, images, disks):
    api, out = cellwright.api, open_disk(disks)
    api.add_queue("owner", namespaces=["default"], quota=[{"gpus": 16}])
    mounts = [{"claimName": "out", "mountPath": "/out"}]
    api.add_queue("default", open=True, defaults={"mounts": mounts})
    manifest = yaml.safe_load(re.search(r"```yaml\n(.*?)```", README.read_text(), re.S)[1])
    # Two cores cannot run a process for each of 16 GPUs. Nothing else is changed but the image.
    manifest["spec"]["env"] = [{"name": "PET_NPROC_PER_NODE", "value": "1"}]
    manifest["spec"]["image"] = images.derive(TORCH, {"/code/train.py": TRAIN}, WorkingDir="/code")
    (job,) = api.apply(manifest)
    wait_for_files(out, "half-way")
    assert len(api.wait_for_phase(job, "RUNNING")["status"]["placement"]) == 2

    owner = api.submit("own", "touch /out/own", image=BUSYBOX, queue="owner", gpus=8, mounts=mounts)
    api.wait_for_phase(owner, "COMPLETE")
    seconds = (out / "own").stat().st_mtime - (out / "checkpoint").stat().st_mtime
    print(f"The owner's program started {seconds:.1f} s after the save.")
    assert seconds > 0

    status = api.wait_for_phase(job, "COMPLETE")["status"]
    assert [attempt["reason"] for attempt in status["history"]] == ["Borrowed", "Completed"]
    log = log_of(api, job)
    assert (
        log.count(f"resumed from step {STEPS // 2}")
        == log.count("2 ranks of user 1000: 3.000")
        == 2
    )
