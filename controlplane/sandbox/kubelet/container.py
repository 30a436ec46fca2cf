"""One simulated container: it waits, runs its script, ends, and may start again."""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from controlplane.sandbox.kube import Object
from controlplane.sandbox.kubelet import preparation
from controlplane.sandbox.kubelet.api import seconds_of, timestamp
from controlplane.sandbox.kubelet.log_files import LogWriter
from controlplane.sandbox.kubelet.signals import KILLED, TERMINATED, code_on_sigterm
from controlplane.sandbox.logs import IMITATORS
from controlplane.sandbox.shell import Shell
from controlplane.sandbox.steps import Exit, Print, Run, Sleep, Step

if TYPE_CHECKING:
    from controlplane.sandbox.kubelet.pod import Pod

logger = logging.getLogger(__name__)

# How long a program that is not interpreted takes.
WORK_SECONDS = 60
PREPARATION_SECONDS = 1  # in an init container, or a step of a download

# Cellwright starts an MPI program through this script, which sets up SSH between the pods.
MPI_WRAPPER = ["/bin/sh", "/run/cellwright/mpi/start.sh"]
SUPERVISOR = "cellwright"  # the $0 of the script under which Cellwright runs a program
ADD_USER = "cellwright-user"  # its init container, which ends before a kubelet would see it run

RETRY_SECONDS = 2
START_ERROR = 128
_MESSAGE_LINES, _MESSAGE_BYTES = 80, 2048  # of its log, in a failed container's status


class Container:
    def __init__(self, pod: "Pod", spec: Object, *, init: bool, reported: Object | None) -> None:
        self.pod = pod
        self.spec = spec
        self.name: str = spec["name"]
        self.init = init
        self.sidecar = init and spec.get("restartPolicy") == "Always"
        self.gpus: list[int] = []
        reported = reported or {}
        has_init = pod.spec.get("initContainers")
        self._first_reason = "PodInitializing" if has_init else "ContainerCreating"
        self.state: Object = reported.get("state") or {"waiting": {"reason": self._first_reason}}
        self.last_state: Object = reported.get("lastState", {})
        self.restarts: int = reported.get("restartCount", 0)
        self._last_lines: deque[str] = deque(maxlen=_MESSAGE_LINES)

    @property
    def running(self) -> bool:
        return "running" in self.state

    @property
    def supervised(self) -> bool:
        command = self.spec.get("command", [])
        return bool(command[:2] == ["/bin/sh", "-c"] and command[3:4] == [SUPERVISOR])

    @property
    def exit_code(self) -> int | None:
        return self.state.get("terminated", {}).get("exitCode")

    @property
    def shutdown_seconds(self) -> float:
        """How long it goes on after SIGTERM."""
        return self.pod.behaviour.shutdown or (math.inf if self._code_on_sigterm is None else 0)

    def stop_code(self, timed_out: bool) -> int:
        if timed_out and self.shutdown_seconds:
            return KILLED
        return TERMINATED if self._code_on_sigterm is None else self._code_on_sigterm

    @property
    def _code_on_sigterm(self) -> int | None:
        is_first = not (self.supervised or self.pod.spec.get("shareProcessNamespace"))
        return code_on_sigterm(self._words, is_first_process=is_first)

    @property
    def _words(self) -> list[str]:
        """The user's command, without what Cellwright has put before it."""
        words = [*self.spec.get("command", []), *self.spec.get("args", [])]
        if self.supervised:
            del words[:4]
        return words[len(MPI_WRAPPER) :] if words[: len(MPI_WRAPPER)] == MPI_WRAPPER else words

    def status(self) -> Object:
        return {
            "name": self.name,
            "image": self.spec["image"],
            "imageID": "",
            "state": self.state,
            "lastState": self.last_state,
            "restartCount": self.restarts,
            "started": self.running,
            "ready": self.exit_code == 0 if self.init and not self.sidecar else self.running,
        }

    def log_path(self, run: int) -> Path:
        return self.pod.log_dir / f"{self.name}.{run}.log"

    async def live(self) -> None:
        """Return when it has ended for good."""
        while self.exit_code is None:
            env = await self._prepare()
            code = await self._execute(env)
            ended = self._ended(code, self.pod.behaviour.exit_reason if code else "")
            if self._starts_again(code):
                await self._back_off(ended)
            else:
                self._enter(ended)

    async def started(self) -> None:
        await self.pod.changes.until(lambda: self.running)

    def stop(self, code: int) -> None:
        if self.running:
            self._enter(self._ended(code))
        elif self.exit_code is None:
            message = "The container could not be located when the pod was terminated"
            lost = {"exitCode": 137, "reason": "ContainerStatusUnknown", "message": message}
            self._enter({"terminated": lost})

    def _enter(self, state: Object) -> None:
        self.state = state
        self.pod.changes.notify()

    async def _prepare(self) -> dict[str, str]:
        """Wait until nothing keeps it from starting, and return its environment."""
        reported = ""
        while True:
            try:
                if not self.running:
                    await preparation.check_volumes(self.pod.api, self.pod.object)
                    preparation.check_image(self.spec, self.pod.behaviour)
                return await preparation.resolve_env(self.pod.api, self.pod.object, self.spec)
            except preparation.Blocked as blocked:
                if self.running:  # it is being taken up again, and its Secret has gone since
                    return {}
                self._enter({"waiting": self._waiting(blocked, blocked.message == reported)})
                if blocked.message != reported:
                    self.pod.record("Warning", blocked.event, blocked.message)
                reported = blocked.message
            await asyncio.sleep(RETRY_SECONDS)

    async def _execute(self, env: dict[str, str]) -> int:
        if self.running:
            clock = seconds_of(self.state["running"]["startedAt"])
        else:
            clock = time.time()
            self.restarts += bool(self.last_state)
            self._enter({"running": {"startedAt": timestamp(clock)}})
            if self.name != ADD_USER:
                self.pod.record("Normal", "Started", f"Started container {self.name}")
        self._last_lines.clear()
        log = LogWriter(self.log_path(self.restarts))
        try:
            for step in self._script(env, clock):
                match step:
                    case Print(text):
                        log.write(text, clock)
                        self._last_lines += (f"{line}\n" for line in text.splitlines())
                    case Sleep(seconds):
                        clock += seconds
                        await asyncio.sleep(0)  # others get a turn even if this one is behind
                        if await self.pod.changes.until(self._told_to_exit, clock):
                            return self.pod.behaviour.exit_now or 0
                    case Exit(code):
                        return code
        except Exception as error:
            logger.exception("Cannot simulate %s in %s", self.name, self.pod.name)
            log.write(f"[simulated] the simulation failed: {error!r}", time.time())
            return START_ERROR
        return 0

    def _told_to_exit(self) -> bool:
        return self.pod.behaviour.exit_now is not None and not self.init

    def _script(self, env: dict[str, str], started_at: float) -> Iterator[Step]:
        if self.name == ADD_USER:
            return
        behaviour = self.pod.behaviour
        run = Run(
            pod=self.pod.object,
            container=self.spec,
            argv=[preparation.expand(word, env) for word in self._words],
            env=env,
            gpus=self.gpus,
            started_at=started_at,
            restart_count=self.restarts,
            nodes=lambda: self.pod.fleet.nodes,
            peers=lambda: self.pod.fleet.peers(self.pod.object),
        )
        if behaviour.log and not self.init:
            yield Print(behaviour.log)
        for imitate in IMITATORS:
            if (script := imitate(run)) is not None:
                yield from script
                return
        status = 0 if self.init else behaviour.exit_code
        yield from Shell(env, self._work_seconds(), status).run(run.argv)

    def _work_seconds(self) -> float:
        if self.init:
            return math.inf if self.sidecar else PREPARATION_SECONDS
        if self.pod.behaviour.duration is not None:
            return self.pod.behaviour.duration
        if self.pod.object["metadata"].get("labels", {}).get("cellwright/pod-set") == "download":
            return PREPARATION_SECONDS
        return math.inf if self.pod.spec["restartPolicy"] == "Always" else WORK_SECONDS

    def _ended(self, code: int, reason: str = "") -> Object:
        from_log = code and self.spec.get("terminationMessagePolicy") == "FallbackToLogsOnError"
        message = "".join(self._last_lines)[-_MESSAGE_BYTES:] if from_log else ""
        return {
            "terminated": {
                **({"message": message} if message else {}),
                "exitCode": code,
                "reason": reason or ("Error" if code else "Completed"),
                "startedAt": self.state["running"]["startedAt"],
                "finishedAt": timestamp(time.time()),
            }
        }

    def _starts_again(self, code: int) -> bool:
        policy = self.pod.spec["restartPolicy"]
        if self.pod.deleted:
            return False
        if self.sidecar or (policy == "Always" and not self.init):
            return True
        return code != 0 and policy != "Never"

    async def _back_off(self, ended: Object) -> None:
        """As a kubelet does: almost at once the first time, then from 10 s up to 5 minutes."""
        delay = min(5 * 2 ** min(self.restarts, 6), 300) if self.restarts else 1
        message = f"back-off {delay}s restarting failed container={self.name} pod={self.pod.name}"
        self.last_state = ended
        self._enter({"waiting": {"reason": "CrashLoopBackOff", "message": message}})
        if self.restarts == 1:
            self.pod.record(
                "Warning", "BackOff", f"Back-off restarting failed container {self.name}"
            )
        await asyncio.sleep(delay)

    def _waiting(self, blocked: preparation.Blocked, is_repeated: bool) -> Object:
        if blocked.event == "FailedMount":  # a kubelet tells of this one only in an event
            return {"reason": self._first_reason}
        if is_repeated and blocked.reason == preparation.PULL_FAILED:
            pulling = f'Back-off pulling image "{self.spec["image"]}"'
            return {
                "reason": "ImagePullBackOff",
                "message": f"{pulling}: {blocked.reason}: {blocked.message}",
            }
        return {"reason": blocked.reason, "message": blocked.message}
