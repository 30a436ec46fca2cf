"""`cellwright exec` and `port-forward`: they find the pod, and run the user's kubectl.

Cellwright's own credentials play no part, so Kubernetes decides who may enter a pod.
"""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Sequence

import click

from cellwright.cli.client import Json, connect
from cellwright.cli.completion import workload_names
from cellwright.cli.errors import BadInput
from cellwright.cli.output import output_option, print_json
from cellwright.cli.resources import WORKLOADS, find, namespace_option
from cellwright.cli.waiting import progress

_PORTS = re.compile(r"(\d*:)?\d+", re.ASCII)
_BEST_SHELL = ("sh", "-c", "command -v bash >/dev/null && exec bash || exec sh")
_MAX_NAMED = 8

_name_argument = click.argument("name", shell_complete=workload_names)
_pod_option = click.option(
    "--pod", help="A running pod's name, or its number among them. By default, the first."
)
_context_option = click.option("--context", help="Of your kubeconfig. By default, the current.")


@click.command("exec")
@_name_argument
@click.argument("command", nargs=-1)
@namespace_option
@_pod_option
@click.option("-c", "--container", help="By default, the pod's first.")
@_context_option
@output_option()
def exec_(
    name: str,
    command: Sequence[str],
    namespace: str | None,
    pod: str | None,
    container: str | None,
    context: str | None,
    output: str,
) -> None:
    """Run COMMAND, or a shell, in a workload's pod, with your own kubectl.

    \b
    cellwright exec train -- nvidia-smi

    With `-o json` it only prints the pod and the kubectl command.
    """
    workload = _find_workload(name, namespace)
    options = ["--stdin", *(["--tty"] if sys.stdin.isatty() and sys.stdout.isatty() else [])]
    options += [f"--container={container}"] if container else []
    arguments = [*options, "--", *(command or _BEST_SHELL)]
    _exec_kubectl("exec", workload, choose_pod(workload, pod), arguments, context, output)


@click.command("port-forward")
@_name_argument
@click.argument("ports", nargs=-1, metavar="[[LOCAL:]REMOTE]...")
@namespace_option
@_pod_option
@_context_option
@output_option()
def port_forward(
    name: str,
    ports: Sequence[str],
    namespace: str | None,
    pod: str | None,
    context: str | None,
    output: str,
) -> None:
    """Forward local ports to a workload's pod, with your own kubectl; by default, its `ports`.

    With `-o json` it only prints the pod and the kubectl command.
    """
    for port in ports:
        if not _PORTS.fullmatch(port):
            raise BadInput(f"{port!r} is not a port; write it like 8000, or 9000:8000.")
    workload = _find_workload(name, namespace)
    ports = ports or _own_ports(workload)
    if not ports:
        raise BadInput(f"{name} has no TCP `ports` in its spec; name one, such as 8000.")
    _exec_kubectl("port-forward", workload, choose_pod(workload, pod), ports, context, output)


def _find_workload(name: str, namespace: str | None) -> Json:
    return find(connect(), WORKLOADS, name.removeprefix("workload/"), namespace)


def _own_ports(workload: Json) -> list[str]:
    return [
        f"{each['port']}:{each.get('targetPort', each['port'])}"
        for each in workload["spec"].get("ports", [])
        if each.get("protocol", "TCP") == "TCP"
    ]


def choose_pod(workload: Json, wanted: str | None) -> str:
    """The name of a running pod. The API lists a Ray head first, and other pods by rank."""
    pods = workload["status"]["pods"]
    names = [pod["name"] for pod in pods if pod["phase"] == "Running" and not pod["gone"]]
    if not names:
        raise BadInput(f"No pod is running. {progress(workload)}")
    if wanted is None:
        return names[0]
    if wanted in names:
        return wanted
    if wanted.isdecimal() and int(wanted) < len(names):
        return names[int(wanted)]
    more = ", ..." if len(names) > _MAX_NAMED else "."
    raise BadInput(
        f"No running pod is {wanted!r}. These are: {', '.join(names[:_MAX_NAMED])}{more}"
    )


def _exec_kubectl(
    verb: str, workload: Json, pod: str, arguments: Sequence[str], context: str | None, output: str
) -> None:
    namespace = workload["metadata"]["namespace"]
    where = [f"--namespace={namespace}", *([f"--context={context}"] if context else [])]
    command = ["kubectl", verb, *where, f"pod/{pod}", *arguments]
    if output == "json":
        print_json({"namespace": namespace, "pod": pod, "command": command})
    elif program := shutil.which("kubectl"):
        os.execv(program, command)
    else:
        raise BadInput(f"kubectl is not on PATH. Where it is, run: {shlex.join(command)}")
