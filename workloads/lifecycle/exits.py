"""How a container ended, in a sentence, with a hint for the usual causes."""

import re

from controlplane.foundation.schema import Json
from workloads.lifecycle.excerpts import error_line

_KILLED, _NOT_FOUND = 137, 127
# A kubelet copies this much of a failed container's log into its pod's status.
_MOST_LINES, _MOST_BYTES = 80, 2048

_HINTS = {
    r"exec format error|no match for platform": (
        "The image or the program is built for another processor architecture than the node's."
    ),
    r"(CUDA|HIP)( error:)? out of memory": (
        "The GPU ran out of memory; use a smaller batch, or more GPUs."
    ),
    r"bus error|shared memory \(shm\)": "Shared memory may have run out; raise shmSize.",
    r"executable file .*not found|: (command )?not found$|(^env:|\bexec[: ]).*no such file": (
        "The image has no such program; check the command and the image's PATH."
    ),
    r"exitcode: -9\b|on signal 9\b|^Killed$|\bMemoryError": (
        "It may have run out of memory; raise resources.limits.memory."
    ),
}
_NOT_ROOT = (
    "It runs as a user that is not root: write to $HOME, /tmp or a volume, or set dangerous: true."
)


def describe_exit(exit_: Json, *, as_default_user: bool = False, line: str = "") -> str:
    """The end of a sentence about a pod. `line` replaces the one from its termination message."""
    code = exit_.get("exitCode", 0)
    if exit_.get("reason") == "OOMKilled":
        return f"ran out of memory (OOMKilled, exit code {code}); raise resources.limits.memory."
    line = line or last_error(exit_)
    sentence = f"exited with code {code}" + (f": {line}" if line else "")
    hint = hint_for(line) or hint_for({_KILLED: "Killed", _NOT_FOUND: ": not found"}.get(code, ""))
    if as_default_user and re.search(r"permission denied(?! \()|are you root", line, re.I):
        hint = _NOT_ROOT
    return with_hint(sentence, hint)


def last_error(exit_: Json) -> str:
    return error_line(exit_.get("message") or "")


def is_truncated(exit_: Json) -> bool:
    """Whether its termination message is only the end of what it wrote."""
    message = exit_.get("message") or ""
    # Some bytes and lines are lost in the reading.
    return len(message.encode()) > _MOST_BYTES * 0.9 or message.count("\n") > _MOST_LINES * 0.9


def hint_for(text: str) -> str:
    return next((hint for cause, hint in _HINTS.items() if re.search(cause, text, re.I)), "")


def with_hint(sentence: str, hint: str) -> str:
    stop = "" if sentence.endswith((".", "?", "!", "…")) else "."
    return f"{sentence}{stop} {hint}".strip()
