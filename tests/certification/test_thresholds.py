import pytest

from certification.verdicts import expressions
from certification.verdicts.comparison import Sample, below_past, below_peers
from certification.verdicts.thresholds import Finding, check_thresholds, judge
from tests.certification.samples import NCCL, measured

CASES = {
    "an integer bound": ({"busBandwidthGBps": "value >= 400"}, Finding.MET),
    "one of two fails": (
        {"busBandwidthGBps": "value >= 400", "algBandwidthGBps": "value > 200"},
        Finding.VIOLATED,
    ),
    "missing data": ({"goodputRatio": "value >= 0"}, Finding.NO_DATA),
    "an error is no pass": (
        {"busBandwidthGBps": "int(value) / (int(value) - 400) > 0"},
        Finding.INVALID_EXPRESSION,
    ),
    "an unknown key": ({"speed": "true"}, Finding.UNKNOWN_KEY),
    "no threshold": ({}, Finding.NOT_JUDGED),
}


@pytest.mark.parametrize(("thresholds", "finding"), CASES.values(), ids=CASES)
def test_thresholds_fail_closed(thresholds, finding):
    assert judge(measured(NCCL), thresholds).finding is finding


HUNDRED = str(list(range(50))).replace(" ", "")
REFUSED = {
    "a misspelt variable": "valu > 1",
    "no boolean": "value",
    "a string": "'yes'",
    "unfinished": "value >",
    "too long": "value > 1" + " " * 1000,
    "deep": "(" * 400 + "true" + ")" * 400,
    "endless loops": f"{HUNDRED}.all(a,{HUNDRED}.all(b,{HUNDRED}.all(c,{HUNDRED}.all(d,a>=0))))",
    "doubling": "['aaaa']" + ".map(x, x+x+x+x)" * 30 + ".size() > 0",
}


@pytest.mark.timeout(30)
@pytest.mark.parametrize("expression", REFUSED.values(), ids=REFUSED)
def test_an_unusable_expression_is_refused(expression):
    with pytest.raises(ValueError, match="busBandwidthGBps: "):
        check_thresholds({"busBandwidthGBps": expression})


def test_an_expression_reads_a_node():
    node = {"status": {"conditions": [{"type": "GpuOk", "status": "False"}]}}
    rule = "node.status.conditions.exists(c, c.type == 'GpuOk' && c.status == 'False')"
    assert expressions.holds(rule, {"node": node})


def test_only_peers_of_the_same_setup_are_compared():
    values = {"a": (4, 400), "b": (4, 410), "c": (4, 120), "d": (8, 150), "e": (8, 140)}
    samples = [Sample(name, size, "bw", value) for name, (size, value) in values.items()]
    assert [message for _, message in below_peers(samples)] == [
        "c: bw is 120, 30% of the median of its peers, 405."
    ]


@pytest.mark.parametrize(
    ("last", "flagged"), [(None, False), (0, False), (110, False), (200, True)]
)
def test_a_node_is_compared_with_its_own_past(last, flagged):
    assert bool(below_past(Sample("a", 1, "bw", 100), last)) is flagged
