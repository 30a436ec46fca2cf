"""Running a container's program under supervisor.sh, so that SIGTERM reaches it.

Only a container's PID 1 gets the signal, and it ignores it unless it has a handler.
"""

from controlplane.foundation.schema import Json
from workloads.render import commands

NAME = "cellwright"  # the supervisor's $0, which starts its error messages
_TORCHRUN_TIMEOUT = 30  # seconds; then it kills its workers, whatever grace the pod has


def supervise(pod: Json, *, main: bool) -> None:
    """Wrap every container that starts a shell and, if `main`, the first container in any case.

    An image's own entrypoint is not known here, so it stays PID 1.
    """
    grace = pod.get("terminationGracePeriodSeconds", 0)
    for position, container in enumerate(pod["containers"]):
        command = container.get("command")
        # A background job cannot read from a terminal.
        if not command or container.get("tty"):
            continue
        if commands.is_shell(command) or (main and position == 0):
            if grace > _TORCHRUN_TIMEOUT:
                commands.default_env(container, {"TORCH_ELASTIC_SHUTDOWN_TIMEOUT": str(grace)})
            container["command"] = [*commands.own_script("supervisor.sh", NAME), *command]
