"""One run: the load, the faults one after another, and then the final checks."""

import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.faults.injection import Faults
from benchmarks.faults.load import Load
from benchmarks.faults.observer import Observer
from benchmarks.faults.record import Invariant, Record
from benchmarks.harness.cluster import BenchmarkFailed, Cluster, running_cluster
from benchmarks.harness.installation import Installation, running_installation
from benchmarks.harness.report import say
from controlplane.cluster import labels
from controlplane.sandbox.processes import Process, stop_all

NODES, GPUS_A_NODE = 8, 8
PATIENCE_SECONDS = 180  # then what has not happened counts as never happening


class Run:
    def __init__(
        self, cluster: Cluster, installation: Installation, standby: Process, seed: int
    ) -> None:
        self.observer = Observer(cluster.plane.kube, GPUS_A_NODE)
        self.load = Load(installation.client().http, self.observer, seed)
        self.resume_seconds: dict[str, list[float]] = defaultdict(list)
        self.crashes: list[str] = []  # of processes that ended without being killed
        self._kube = cluster.plane.kube
        self._processes = [*installation.processes, standby, *cluster.plane.processes]
        self._installation = installation
        self._chance = random.Random(seed)
        self._faults = Faults(
            cluster, installation, standby, self.observer, random.Random(seed)
        ).by_name()

    def inflict(self, count: int | None, only: Sequence[str]) -> None:
        """Inject faults in shuffled rounds of every kind. A count of None means one round."""
        if unknown := set(only) - self._faults.keys():
            known = ", ".join(self._faults)
            raise BenchmarkFailed(f"There is no fault {min(unknown)}. There are: {known}.")
        names = list(only or self._faults)
        deck: list[str] = []
        for number in range(1, (count or len(names)) + 1):
            deck = deck or self._chance.sample(names, len(names))
            name = deck.pop()
            self._suffer(name)
            say(f"{number:4} {name:<18} resumed in {self.resume_seconds[name][-1]:5.1f} s")
            if self._recorded(lambda record: record.violations):
                return

    def check_outcome(self) -> None:
        """Let all accepted work finish. Nothing may then be left in the cluster."""
        self.load.stop()
        self._wait(lambda: not self._outstanding())
        for name in self._outstanding():
            self._violate(Invariant.LOST, name, f"{name} was accepted, and has not run.")
        self.load.cancel([order for order in self.load.accepted if order.seconds is None])
        self._wait(lambda: not self._leftovers())
        for name in self._leftovers():
            self._violate(Invariant.ORPHAN, name, f"{name} is still in the cluster.")

    def _suffer(self, name: str) -> None:
        time.sleep(self._chance.uniform(0.5, 2))  # so that it strikes at any point of a pass
        self.load.check_alive()
        began = time.monotonic()
        with self._faults[name]():
            probe = self.load.probe()
            if not self._wait(lambda: self._recorded(lambda record: record.is_bound(probe))):
                self._violate(Invariant.STALLED, name, f"{probe} was never bound after {name}.")
            self.resume_seconds[name].append(round(time.monotonic() - began, 1))
        self._wait(self._installation.is_ready)

    def _outstanding(self) -> list[str]:
        steady = [order.name for order in self.load.accepted if order.seconds is None]
        with self.observer.record() as record:
            stopped = [name for name in steady if not record.is_running(name)]
        return [order.name for order in self.load.unfinished()] + stopped

    def _leftovers(self) -> list[str]:
        return [
            f"{kind} {each['metadata']['name']}"
            for kind in ("Job", "Pod")
            for each in self._kube.list(kind, labels=labels.INSTALLATION)
        ]

    def _wait(self, condition: Callable[[], object]) -> bool:
        """Wait for the condition, and restart any process that ends meanwhile."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            if time.monotonic() > deadline:
                return False
            for process in self._processes:
                if not process.running:
                    say(process.report("ended by itself"))
                    self.crashes.append(process.name)
                    process.start()
            with self.observer.record() as record:
                record.check_gangs(time.monotonic())
            time.sleep(0.2)
        return True

    def _recorded(self, question: Callable[[Record], object]) -> bool:
        with self.observer.record() as record:
            return bool(question(record))

    def _violate(self, invariant: Invariant, subject: str, message: str) -> None:
        with self.observer.record() as record:
            record.violate(invariant, subject, message)


@contextmanager
def under_load(folder: Path, seed: int, *, lease_check: bool) -> Iterator[Run]:
    with ExitStack() as cleanup:
        cluster = cleanup.enter_context(running_cluster(folder / "cluster", NODES))
        installation = cleanup.enter_context(
            running_installation(folder, cluster.plane.kubeconfig, "postgresql")
        )
        scheduler = installation.services.scheduler
        if not lease_check:
            unfenced = installation.services.python("scheduler", "benchmarks.faults.unfenced")
            # The installed package has no benchmarks.
            checkout = {"PYTHONPATH": str(Path(__file__).parents[2])}
            scheduler.command, scheduler.env = (
                unfenced.command,
                {**(unfenced.env or {}), **checkout},
            )
            scheduler.start()
        log = scheduler.log.with_stem("standby")
        standby = Process("standby", scheduler.command, log, scheduler.env, scheduler.cwd)
        cleanup.callback(stop_all, [standby])
        standby.start()

        run = Run(cluster, installation, standby, seed)
        run.observer.start()
        cleanup.callback(run.observer.stop)
        run.load.start()
        cleanup.callback(run.load.stop)
        yield run
