from controlplane.foundation.pacing import PAUSE_SECONDS, Pacer


class Loop:
    def __init__(self):
        self.now = 0.0
        self.pacer = Pacer(lambda: self.now)

    def passes(self, count, *, lasting, gap):
        pauses = []
        for _ in range(count):
            began = self.now + gap
            self.now = began + lasting
            pauses.append(self.pacer.pause(began))
            self.now += pauses[-1]
        return pauses


def test_passes_are_paced_only_while_the_load_lasts():
    loop = Loop()
    assert not any(loop.passes(1000, lasting=0.02, gap=0.15))

    pauses = loop.passes(1000, lasting=0.03, gap=0.01)
    assert not any(pauses[:20])
    assert pauses[-900:] == [PAUSE_SECONDS] * 900

    assert not any(loop.passes(1000, lasting=0.02, gap=0.15))


def test_one_slow_pass_is_not_load():
    assert not any(Loop().passes(10, lasting=5, gap=1))
