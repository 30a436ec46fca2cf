"""Turn a container's command into steps, without running any of it.

Understood: sleep, exit, echo, true, false, variables, `&&`, `||`, `set -e`, `for` and
`while true`. The first unknown program is treated as the workload: it takes time and may fail.
"""

import math
import re
import shlex
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import PurePosixPath

from controlplane.sandbox.steps import Exit, Print, Sleep, Step

SHELLS = {"sh", "bash", "ash", "dash", "zsh"}
# These take no time and change nothing that the simulation knows of.
INSTANT = {":", ".", "[", "[[", "true", "test", "cd", "source", "trap", "ulimit", "umask", "unset"}
INSTANT |= {"wait", "cat", "chmod", "cp", "ln", "ls", "mkdir", "mv", "printf", "rm", "touch", "tee"}
INSTANT |= {"command", "date", "env", "hostname", "nvidia-smi", "rocm-smi", "{", "}", "(", ")"}
BLOCK_ENDS = {"for": "done", "while": "done", "until": "done", "if": "fi", "case": "esac"}
OPERATORS = {";", "\n", "&&", "||", "|", "&"}
UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
MAX_DEPTH = 20
MAX_VALUE = 65536

_HERE_DOCUMENT = re.compile(r"<<-?\s*['\"]?(\w+)['\"]?([^\n]*)\n.*?^\s*\1$", re.S | re.M)
_TOKEN = re.compile(
    r"""\#[^\n]* | \d?>&\d | && | \|\| | [;\n|&]
      | (?: '[^']*' | "(?:\\.|[^"\\])*" | \$\([^)]*\)+ | \\. | [^\s;&|'"\\] )+""",
    re.X | re.S,
)
_PART = re.compile(r"""'([^']*)' | "((?:\\.|[^"\\])*)" | ((?:\\.|[^'"\\])+)""", re.X | re.S)
_VARIABLE = re.compile(r"\\([$\"'\\ ])|\$(\w+)|\$\{(\w+)(?::?-([^}]*))?\}")
_RANGE = re.compile(r"\$\(seq (?:(\d{1,9}) )?(\d{1,9})\)|\{(\d{1,9})\.\.(\d{1,9})\}")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")

Steps = Generator[Step, None, int]  # returns the exit status


@dataclass(slots=True)
class Command:
    after: str  # the operator before it
    words: list[str]  # still quoted
    body: list["Command"] = field(default_factory=list)


def parse(text: str) -> list[Command]:
    text = _HERE_DOCUMENT.sub(r"\2", text.replace("\r\n", "\n").replace("\\\n", " "))
    tokens = (token for token in _TOKEN.findall(text) if not re.match(r"#|\d?>&", token))
    return _block(_commands(tokens), end=None, depth=0)


def _commands(tokens: Iterator[str]) -> Iterator[Command]:
    command = Command(";", [])
    for token in tokens:
        if token not in OPERATORS:
            if command.words or token not in ("do", "then", "else"):
                command.words.append(token)
        elif command.words:
            yield command
            command = Command(token, [])
    if command.words:
        yield command


def _block(commands: Iterator[Command], end: str | None, depth: int) -> list[Command]:
    block = []
    for command in takewhile(lambda command: command.words[0] != end, commands):
        if command.words[0] in BLOCK_ENDS and depth < MAX_DEPTH:
            command.body = _block(commands, BLOCK_ENDS[command.words[0]], depth + 1)
        block.append(command)
    return block


class Shell:
    def __init__(self, env: Mapping[str, str], work_seconds: float, work_status: int = 0) -> None:
        self._variables = dict(env)
        self._work_seconds = work_seconds
        self._work_status = work_status
        self._worked = False
        self._exit_on_error = False

    def run(self, argv: Sequence[str]) -> Iterator[Step]:
        """Yield the container's steps. The caller stops at the first Exit."""
        yield Exit((yield from self._program(list(argv) or ["ENTRYPOINT"], depth=0)))

    def _run_block(self, block: list[Command], depth: int) -> Steps:
        status = 0
        for command, following in zip(block, [*block[1:], None], strict=False):
            if command.after == ("&&" if status else "||"):
                continue
            status = yield from self._command(command, depth)
            tested = following is not None and following.after in ("&&", "||")
            if status and self._exit_on_error and not tested:
                yield Exit(status)
        return status

    def _command(self, command: Command, depth: int) -> Steps:
        match command.words:
            case ["for", name, "in", *words]:
                for value in self._values(words):
                    self._variables[name] = value
                    yield from self._run_block(command.body, depth)
                    yield Sleep(0)
            case ["while", "true" | ":"]:
                yield from self._repeat(command.body, depth)
            case [keyword, *_] if keyword in BLOCK_ENDS:
                # Its condition cannot be known, so the whole of it counts as the work.
                return (yield from self._work([*command.words, "..."]))
            case words:
                return (yield from self._program(self._assign(words), depth))
        return 0

    def _repeat(self, body: list[Command], depth: int) -> Iterator[Step]:
        while True:
            slept = False
            for step in self._run_block(body, depth):
                slept = slept or (isinstance(step, Sleep) and step.seconds > 0)
                yield step
            if not slept:
                yield Sleep(1)

    def _program(self, argv: list[str], depth: int) -> Steps:
        match [PurePosixPath(argv[0]).name or argv[0], *argv[1:]] if argv else [":"]:
            case ["exec" | "env", *rest] if rest and depth < MAX_DEPTH:
                return (yield from self._program(rest, depth + 1))
            case [name, *rest] if name in SHELLS and depth < MAX_DEPTH:
                return (yield from self._shell(argv, depth + 1))
            case ["exit", *code]:
                yield Exit(int(code[0]) % 256 if code and re.fullmatch(r"\d{1,9}", code[0]) else 0)
            case ["sleep", duration] if (seconds := _seconds(duration)) is not None:
                yield Sleep(seconds)
            case ["tail", "-f", _]:
                yield Sleep(math.inf)
            case ["echo", *words]:
                if not any(word.startswith(">") for word in words):
                    yield Print(" ".join(word for word in words if word not in ("-e", "-n")))
            case ["false"]:
                return 1
            case ["set", *options]:
                self._set(options)
            case [name, *_] if name not in INSTANT:
                return (yield from self._work(argv))
        return 0

    def _shell(self, argv: list[str], depth: int) -> Steps:
        for index, word in enumerate(argv[:-1]):
            if re.fullmatch(r"-[a-z]*c[a-z]*", word):
                self._set(argv[1 : index + 1])
                return (yield from self._run_block(parse(argv[index + 1]), depth))
        return (yield from self._work(argv))

    def _work(self, argv: list[str]) -> Steps:
        if self._worked:
            return 0
        self._worked = True
        yield Print(f"[simulated] not running: {shlex.join(argv)[:200].splitlines()[0]}")
        yield Sleep(self._work_seconds)
        if self._work_status:
            yield Exit(self._work_status)
        return 0

    def _set(self, options: list[str]) -> None:
        self._exit_on_error |= any(re.fullmatch(r"-[a-z]*e[a-z]*", option) for option in options)

    def _assign(self, words: list[str]) -> list[str]:
        """Apply the leading NAME=value words, and return the rest, expanded."""
        exported = words[0] == "export"
        argv = [self._expand(word) for word in words[exported:]]
        assignments = list(takewhile(_ASSIGNMENT.match, argv))
        for assignment in assignments:
            name, _, value = assignment.partition("=")
            self._variables[name] = value[:MAX_VALUE]
        return [] if exported else argv[len(assignments) :]

    def _values(self, words: list[str]) -> Iterator[str]:
        for word in map(self._expand, words):
            if numbers := _RANGE.fullmatch(word):
                first, last = numbers[1] or numbers[3] or 1, numbers[2] or numbers[4]
                yield from map(str, range(int(first), int(last) + 1))
            else:
                yield word

    def _expand(self, word: str) -> str:
        def value(found: re.Match[str]) -> str:
            return found[1] or self._variables.get(found[2] or found[3]) or found[4] or ""

        return "".join(
            literal + _VARIABLE.sub(value, quoted + bare)
            for literal, quoted, bare in _PART.findall(word)
        )


def _seconds(text: str) -> float | None:
    if text in ("infinity", "inf"):
        return math.inf
    found = re.fullmatch(r"(\d+\.?\d*|\.\d+)([smhd]?)", text)
    return float(found[1]) * UNITS.get(found[2], 1) if found else None
