"""What the tests of programs in containers share."""

from tests.support import wait_for

# Logs that it has started. On SIGTERM it takes a while to save, and then exits with the code 7.
SAVER = """#!/usr/bin/env python
import multiprocessing, os, pathlib, signal, sys, time

rank = os.environ.get("OMPI_COMM_WORLD_RANK") or os.environ.get("RANK", "0")
folder = pathlib.Path("/out")
loader = multiprocessing.Process(target=time.sleep, args=[3600], daemon=True)
if "--loader" in sys.argv:
    loader.start()

def save(*_):
    print("saving", flush=True)
    time.sleep(float(os.environ.get("SAVE_SECONDS", 0.5)))
    assert "--loader" not in sys.argv or loader.is_alive()
    with (folder / f"saved-{rank}").open("a") as file:
        file.write("saved")
    print("saved", flush=True)
    sys.exit(int(os.environ.get("EXIT_CODE", 7)))

signal.signal(signal.SIGTERM, save)
(folder / f"started-{rank}").touch()
time.sleep(3600)
"""
OUT = [{"claimName": "out", "mountPath": "/out"}]
# So long that a test which passes cannot have waited for it.
LONG_GRACE = "1h"


def open_disk(disks, name="out"):
    """A claim that anyone may write to."""
    folder = disks.claim(name)
    folder.chmod(0o777)
    return folder


def wait_for_files(folder, pattern, count=1):
    wait_for(lambda: len(list(folder.glob(pattern))) >= count, f"{count} of {pattern}")


def log_of(api, workload):
    reply = api.http.get(f"workloads/{workload['metadata']['uid']}/logs/")
    assert reply.is_success, reply.text
    return reply.text


def output_of(api, entrypoint, name="probe", **spec):
    """The log of a job that completes."""
    job = api.submit(name, entrypoint, **spec)
    api.wait_for_phase(job, "COMPLETE")
    return log_of(api, job)


def cancel(api, workload):
    """Return it once it has ended."""
    api.post(f"workloads/{workload['metadata']['uid']}/cancel/")
    return api.wait_for_phase(workload, "TERMINATED")
