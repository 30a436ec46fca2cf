"""Running a container's program under supervisor.sh, so that SIGTERM reaches it.

A container's first process gets the signal alone, and ignores it unless it has a handler.
"""

from controlplane.foundation.schema import Json
from workloads.render import commands

NAME = "cellwright"  # the supervisor's $0, which starts its error messages
_TORCHRUN_PATIENCE = 30  # seconds; then it kills its workers, whatever grace the pod has


def supervise(pod: Json, *, main: bool) -> None:
    """Wrap each container that starts a shell, and with `main` the first one, whatever it starts.

    An image's own entrypoint is not known here, so it stays the first process.
    """
    grace = pod.get("terminationGracePeriodSeconds", 0)
    for position, container in enumerate(pod["containers"]):
        command = container.get("command")
        # A background job cannot read from a terminal.
        if not command or container.get("tty"):
            continue
        if commands.is_shell(command) or (main and position == 0):
            if grace > _TORCHRUN_PATIENCE:
                commands.offer_variables(container, {"TORCH_ELASTIC_SHUTDOWN_TIMEOUT": str(grace)})
            container["command"] = [*commands.own_script("supervisor.sh", NAME), *command]
