from controlplane.sandbox.processes import Process
from controlplane.up.supervisor import Supervisor


def test_a_child_that_keeps_failing_is_restarted_ever_more_slowly(tmp_path):
    messages = []
    supervisor = Supervisor(messages.append)
    child = Process("watcher", ["sh", "-c", "echo run; exit 3"], tmp_path / "watcher.log")
    supervisor.start(child)
    assert supervisor.run_until(lambda: len(messages) == 3, timeout=60)
    assert [message.partition(". Its log")[0] for message in messages] == [
        f"watcher exited with status 3; starting it again {when}"
        for when in ("now", "in 1 s", "in 2 s")
    ]
    assert child.tail() == "run\nrun\nrun"
