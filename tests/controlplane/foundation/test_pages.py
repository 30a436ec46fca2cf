import re
from datetime import UTC, datetime

import pytest

from controlplane.foundation.pages import text
from controlplane.foundation.pages.charts import (
    Series,
    bar_chart,
    line_chart,
    size_axis,
    thin,
    with_gaps,
)
from controlplane.foundation.pages.tags import meter, words


@pytest.mark.parametrize(
    ("seconds", "written"),
    [(-3, "0s"), (45, "45s"), (200, "3m 20s"), (7200, "2h"), (7259, "2h"), (450_000, "5d 5h")],
)
def test_a_span_has_its_two_largest_units(seconds, written):
    assert text.span(seconds) == written


@pytest.mark.parametrize(
    ("value", "written"), [(None, "–"), (0, "0"), (2.25, "2.2"), (10.0, "10"), (12345.6, "12,346")]
)
def test_unknown_is_a_dash_and_zero_is_zero(value, written):
    assert text.number(value) == written


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("QuotaInUse", "Quota in use"),
        ("RUNNING", "Running"),
        ("NoGPUs", "No GPUs"),
        ("NoSpareGpus", "No spare GPUs"),
        ("OOMKilled", "OOMKilled"),
    ],
)
def test_reasons_read_as_words(name, written):
    assert words(name) == written


def test_times_in_a_message_are_written_for_people():
    assert text.plain_times("Idle since 2026-03-04T05:06:07Z.") == "Idle since Mar 04 05:06:07 UTC."
    for other in ("at 2026-13-04T05:06:07Z", "/runs/2026-03-04T05:06:07Z is full"):
        assert text.plain_times(other) == other


def test_a_missing_reading_breaks_the_line_and_is_not_drawn_as_zero():
    chart = line_chart("t", [Series("a", [(0, 100), (10, None), (20, 50), (40, 50)])], unit="%")

    assert chart.shapes[0].line == "M0.0,0.0h0M50.0,50.0 100.0,50.0h0"
    assert chart.columns[1].tip.endswith("a: no reading")


def test_a_chart_with_no_reading_has_no_shape():
    assert line_chart("t", [Series("a", [(0, None)])], unit="%").shapes == []


def test_readings_too_far_apart_are_not_joined():
    assert with_gaps([(0, 1), (10, 1), (50, 1)], 10) == [(0, 1), (10, 1), (30, None), (50, 1)]


def test_thinning_averages_and_keeps_gaps():
    points = [(0, 1), (1, 3), (2, None), (3, None), (4, None), (5, 8)]

    assert thin(points, limit=3) == [(0, 2), (2, None), (4, 8)]


def test_axes_have_round_ticks():
    noon = datetime(2026, 1, 1, 12, 7, tzinfo=UTC).timestamp()
    chart = line_chart("t", [Series("a", [(noon, 3), (noon + 3600, 87)])], unit="%")
    sizes = line_chart("t", [Series("a", [(1024, 1), (2**30, 2)])], unit="GB/s", axis=size_axis)

    assert [tick.label for tick in chart.y_ticks] == ["0", "20", "40", "60", "80", "100"]
    assert [tick.label for tick in chart.x_ticks] == ["12:15", "12:30", "12:45", "13:00"]
    assert (sizes.x_ticks[0].label, sizes.x_ticks[-1].label) == ("1 KiB", "1 GiB")


def test_bars_are_stacked():
    chart = bar_chart("t", ["Mon"], [Series("a", [(0, 6)]), Series("b", [(0, 4)])], unit="h")

    assert [shape.area for shape in chart.shapes] == [
        "M46.00,100.0V40.0h8.00V100.0Z",
        "M46.00,40.0V0.0h8.00V40.0Z",
    ]


def test_a_meter_marks_the_limit_that_borrowing_passes():
    bars = re.findall(r'class="(\w+)" x="([\d.]+)%"', meter(8, 8, 8))

    assert bars == [("track", "0.0"), ("value", "0.0"), ("beyond", "50.0"), ("limit", "50.0")]
