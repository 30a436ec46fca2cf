import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import yaml

from controlplane.cluster.kube.client import Kube
from controlplane.cluster.kube.errors import Unreachable
from controlplane.cluster.kube.transport import Transport
from workloads.reconciler.events import Warnings

THREADS = 4


class LockForAFullQueue:
    """Lets nobody in until all the threads are waiting for it."""

    def __init__(self):
        self._all_here, self._lock = threading.Barrier(THREADS, timeout=60), threading.Lock()

    def __enter__(self):
        self._all_here.wait()
        self._lock.acquire()

    def __exit__(self, *_):
        self._lock.release()


@contextmanager
def dead_cluster(kubeconfig):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        server = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        config = {
            "current-context": "dead",
            "clusters": [{"name": "dead", "cluster": {"server": server}}],
            "contexts": [{"name": "dead", "context": {"cluster": "dead"}}],
        }
        kubeconfig.write_text(yaml.safe_dump(config))
        yield Kube(Transport(str(kubeconfig)))


def test_threads_that_queued_through_an_outage_share_one_try_and_later_ones_try_again(tmp_path):
    warnings = Warnings()
    warnings._lock = LockForAFullQueue()

    def errors_of_a_round():
        calls = [pool.submit(warnings.latest, kube, f"n{n}", "uid") for n in range(THREADS)]
        return {call.exception() for call in calls}

    with dead_cluster(tmp_path / "kubeconfig") as kube, ThreadPoolExecutor(THREADS) as pool:
        [first], [second] = errors_of_a_round(), errors_of_a_round()
    assert isinstance(first, Unreachable) and isinstance(second, Unreachable)
    assert second is not first
