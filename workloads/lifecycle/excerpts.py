"""Finds the one line of a failed program's output that says what went wrong."""

import re

_LONGEST = 300
_WINDOW = 30  # lines before the end in which an exception is taken to be the cause
_CLOSING = 5  # likewise for any other error
_CONTROLS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0e-\x1f\x7f-\x9f]")  # and colours
_EXCEPTION = re.compile(r"(\[\w+\]: ?)?([\w.]*(Error|Exception|Interrupt)(: |$)|panic: )")
_ERROR_WORDS = re.compile(
    r"error|fatal|failed|denied|not found|no such|cannot|can't|killed|out of memory|fault", re.I
)
# Frames of a stack trace, and what launchers say as they stop the other ranks.
_NOISE = re.compile(
    r"(\[\w+\]:)?(\s{2}|\t|\s*$| ?frame #\d| ?Traceback )|.*Sending process \d+ closing signal"
)
# Python prints these as it shuts down, after the exception that ended it.
_IGNORED = re.compile(r"^Exception ignored .*\nTraceback .*\n(?:[ \t].*\n)*.*", re.M)
# What follows this is torchrun's own stack trace.
_TORCHRUN_CONCLUSION = re.compile(r"(failed \(exitcode: -?\d+\) local_rank: \d+)")
_MPI_BANNER = re.compile(r"^-{70,}\n(.*?)^-{70,}$", re.M | re.S)
_MPI_CONCLUSION = re.compile(r"process rank \d+ .*?exited on signal \d+ \(.*?\)", re.S)
_LOST_A_PEER = re.compile(
    r"connection (closed|reset) by (remote )?peer|remote process exited|broken pipe"
    r"|DistNetworkError|SignalException|Failed to recv",
    re.I,
)


def error_line(output: str) -> str:
    """The line most likely to name the cause. Empty if there is no output."""
    output = _CONTROLS.sub("", output)
    text, conclusion = _without_launcher(output)
    text = _IGNORED.sub("", text)
    lines = [line for line in text.splitlines() if not _NOISE.match(line)][-_WINDOW:]
    exceptions = [line for line in lines if is_exception(line)]
    candidates = (
        [line for line in exceptions if not blames_a_peer(line)],
        [conclusion] if re.search(r"exitcode: -|on signal", conclusion) else [],  # it died silently
        exceptions,
        [line for line in lines[-_CLOSING:] if _ERROR_WORDS.search(line)],
        lines,
        [conclusion or output.strip().rpartition("\n")[2]],
    )
    line = " ".join(next(filter(None, candidates))[-1].split())
    return line if len(line) <= _LONGEST else f"{line[: _LONGEST - 1]}…"


def is_exception(line: str) -> bool:
    return _EXCEPTION.match(line) is not None


def blames_a_peer(line: str) -> bool:
    """Whether a rank that says this failed only because another had."""
    return _LOST_A_PEER.search(line) is not None


def _without_launcher(text: str) -> tuple[str, str]:
    """The program's own output, and what torchrun or mpirun concluded."""
    if conclusions := list(_TORCHRUN_CONCLUSION.finditer(text)):
        return text[: conclusions[-1].start()].rpartition("\n")[0], f"A rank {conclusions[-1][1]}"
    banners = _MPI_BANNER.findall(text)
    if not any(re.search("mpirun|mpiexec|prterun|Primary job", each) for each in banners):
        return text, ""
    signalled = _MPI_CONCLUSION.search(text)
    conclusion = signalled[0] if signalled else re.split(r"(?<=[.:])\s", banners[-1])[0]
    return _MPI_BANNER.sub("", text), conclusion
