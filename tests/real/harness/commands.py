"""Run the system's programs, and show their output only when they fail."""

import subprocess

from controlplane.sandbox.errors import SandboxError

# The kernel kills the child when its parent dies, and with it all of a new PID namespace. Mounts
# and network devices go with the last process that could see them.
DIE_WITH_PARENT = ("setpriv", "--pdeathsig=KILL")
CONTAINED = (*DIE_WITH_PARENT, "unshare", "--mount", "--pid", "--kill-child", "--mount-proc")


def run(*command, **options):
    """Return what it wrote to stdout."""
    command = [str(word) for word in command]
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    if result.returncode:
        output = (result.stdout + result.stderr)[-4000:]
        raise SandboxError(f"{' '.join(command)} exited with {result.returncode}:\n{output}")
    return result.stdout


def shell(script, *, prefix=(), **options):
    return run(*prefix, "sh", "-ec", script, **options)
