"""Predicts from a container's command how it reacts to SIGTERM."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from controlplane.sandbox.shell import SHELLS

TERMINATED, KILLED = 143, 137  # the exit codes after SIGTERM and SIGKILL

_TRAP = re.compile(r"""\btrap\s+(['"])(.*?)\1[\w ]* (SIG)?TERM\b""")


def code_on_sigterm(argv: Sequence[str], *, is_pid_1: bool) -> int | None:
    """Return the exit code after SIGTERM, or None if the program keeps running.

    PID 1 ignores signals that it has no handler for. An unknown program is assumed to have one.
    """
    program = PurePosixPath(argv[0]).name if argv else ""
    script = " ".join(argv[1:]) if program in SHELLS else ""
    if trap := _TRAP.search(script):
        exit_ = re.search(r"\bexit (\d{1,3})", trap[2])
        return int(exit_[1]) % 256 if exit_ else None
    has_no_handler = program == "sleep" or (script and not re.search(r"\bexec (?!sleep)", script))
    return None if is_pid_1 and has_no_handler else TERMINATED
