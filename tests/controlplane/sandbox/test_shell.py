import math
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from controlplane.sandbox.shell import Shell
from controlplane.sandbox.steps import Exit, Print, Sleep


def outcome(argv, *, work_status=0, steps=200):
    """What it printed, how long it took, and its exit code (None if it goes on)."""
    lines, seconds = [], 0
    for step in islice(Shell({"RANK": "3"}, 60, work_status).run(argv), steps):
        match step:
            case Print(text):
                lines.append(text.replace("[simulated] not running: ", "~"))
            case Sleep(duration):
                seconds += duration
            case Exit(code):
                return lines, seconds, code
    return lines, seconds, None


SCRIPTS = {
    "sleep": ("sleep 1\n", [], 1, 0),
    "sleep with a unit": ("sleep 1.5m", [], 90, 0),
    "sleep for ever": ("exec sleep infinity", [], math.inf, 0),
    "exit ends the script": ("echo a; exit 3; echo b", ["a"], 0, 3),
    "variables": ("X=7; echo \"r$RANK\" '$X' ${X} ${Y:-y}", ["r3 $X 7 y"], 0, 0),
    "operators in quotes are text": ("echo 'a; exit 1' \"b && c\"", ["a; exit 1 b && c"], 0, 0),
    "and, or": ("false && echo a || echo b", ["b"], 0, 0),
    "the last status counts": ("true; false", [], 0, 1),
    "set -e": ("set -euo pipefail\nfalse\necho a", [], 0, 1),
    "comments and a shebang": ("#!/bin/bash\r\n# exit 1\r\necho a # b\r\n", ["a"], 0, 0),
    "for": ("for i in $(seq 2); do echo $i; sleep 2; done; echo z", ["1", "2", "z"], 4, 0),
    "the work takes its time once": ("pip install x\npython t.py", ["~pip install x"], 60, 0),
    "a guard does not fire": ("python t.py || exit 1", ["~python t.py"], 60, 0),
    "nor does a branch": ("if x; then\n exit 1\nfi\necho a", ["~if x ...", "a"], 60, 0),
    "a here-document is data": ("cat <<'END' > f\nexit 1\nEND\necho a", ["a"], 0, 0),
    "stderr is the log, a file is not": ("echo a >&2; echo b > f", ["a"], 0, 0),
}


@pytest.mark.parametrize(("script", "lines", "seconds", "code"), SCRIPTS.values(), ids=SCRIPTS)
def test_script(script, lines, seconds, code):
    assert outcome(["/bin/bash", "-c", script]) == (lines, seconds, code)


def test_a_command_without_a_shell():
    assert outcome(["sleep", "5"]) == ([], 5, 0)
    assert outcome(["python", "t.py"], work_status=2) == (["~python t.py"], 60, 2)


def test_an_endless_loop_always_takes_time():
    assert outcome(["sh", "-c", "while true; do echo a; done"], steps=4) == (["a", "a"], 2, None)


WORDS = ["for", "in", "do", "done", "while true", "if", "fi", "sh -c", "exec", "export", "exit"]
WORDS += ["sleep", "echo", "x=", "$x", "'", '"', "$(", ")", "\\", ";", "&&", "|", "\n", " ", "9"]


@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=30))
def test_any_text_gives_a_valid_outcome(words):
    _, seconds, code = outcome(["sh", "-c", " ".join(words)])
    assert seconds >= 0
    assert code is None or 0 <= code <= 255
