"""Flags results that are far below their peers, or below the same node's last."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from statistics import median

FAR_BELOW = 0.8
_MIN_PEERS = 2
# A test's headline figure is the first of these that it measures. Higher is better for all.
_HEADLINES = ("busBandwidthGBps", "avgTFLOPsPerGPU", "gemmTFLOPS")


@dataclass(frozen=True, slots=True)
class Sample:
    name: str
    setup: Hashable  # results compare only within one setup: GPU model, size, options
    metric: str
    value: float


def headline(values: Mapping[str, float]) -> tuple[str, float] | None:
    return next(((metric, values[metric]) for metric in _HEADLINES if metric in values), None)


def below_peers(samples: Iterable[Sample]) -> Iterator[tuple[Sample, str]]:
    by_setup = defaultdict(list)
    for sample in samples:
        by_setup[sample.setup, sample.metric].append(sample)
    for peers in by_setup.values():
        if len(peers) < _MIN_PEERS:
            continue
        # Drop the worst, so that with two results the better one is the baseline.
        usual = median(sorted(peer.value for peer in peers)[1:])
        for sample in peers:
            if sample.value < FAR_BELOW * usual:
                yield sample, _shortfall(sample, usual, "the median of its peers")


def below_past(sample: Sample, last: float | None) -> str | None:
    if last is None or sample.value >= FAR_BELOW * last:
        return None
    return _shortfall(sample, last, "its own last result")


def _shortfall(sample: Sample, usual: float, what: str) -> str:
    share = sample.value / usual
    return f"{sample.name}: {sample.metric} is {sample.value:g}, {share:.0%} of {what}, {usual:g}."
