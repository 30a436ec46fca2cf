from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellwright.common.durations import format_duration, format_time, parse_duration
from controlplane.foundation.conditions import find_condition, is_true, with_condition
from controlplane.foundation.merge_patch import merge_patch
from controlplane.foundation.quantities import format_amount, parse_amount

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("resource", "quantity", "amount"),
    [
        ("cpu", "500m", 500),
        ("cpu", 0.1, 100),
        ("cpu", "1n", 1),
        ("memory", "1.5Gi", 1610612736),
        ("memory", "129e6", 129_000_000),
        ("memory", "1E", 10**18),
        ("memory", "1500m", 2),
        ("nvidia.com/gpu", 8, 8),
    ],
)
def test_quantities_are_read_as_kubernetes_reads_them(resource, quantity, amount):
    assert parse_amount(resource, quantity) == amount


@pytest.mark.parametrize("text", ["", "NaN", "1_000", "1K", "16GB", "-1", "1e999", "１"])
def test_what_kubernetes_refuses_is_no_quantity(text):
    with pytest.raises(ValueError, match="not a quantity"):
        parse_amount("memory", text)


@given(st.sampled_from(["cpu", "memory", "pods"]), st.integers(0, 2**50), st.integers(0, 12))
def test_a_formatted_amount_reads_back(resource, amount, shift):
    assert parse_amount(resource, format_amount(resource, amount << shift)) == amount << shift


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("1h30m", 5400), ("1.5h", 5400), ("0", 0)]
)
def test_durations_are_read_as_go_reads_them(text, seconds):
    assert parse_duration(text) == timedelta(seconds=seconds)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "90",
        "-5m",
        "ten minutes",
        "1h30",
        "5m!",
        "1,5h",
        "1h-30m",
        "1..5h",
        "1mm",
        "9" * 30 + "h",
    ],
)
def test_anything_else_is_no_duration(text):
    with pytest.raises(ValueError, match="duration"):
        parse_duration(text)


@given(st.integers(0, 10**12))
def test_a_formatted_duration_reads_back(milliseconds):
    duration = timedelta(milliseconds=milliseconds)
    assert parse_duration(format_duration(duration)) == duration


def test_times_are_written_in_utc():
    assert format_time(NOON.astimezone(timezone(timedelta(hours=2)))) == "2030-01-01T12:00:00Z"
    assert format_time(None) is None


def test_a_conditions_time_moves_only_with_its_status():
    later = NOON + timedelta(hours=1)
    first = with_condition([], "Ready", False, "Waiting", "a", NOON)
    both = with_condition(first, "Other", True, "Fine", "", later)

    reworded = with_condition(both, "Ready", False, "Pulling", "b", later)
    assert reworded[0] == {**first[0], "reason": "Pulling", "message": "b"}
    assert not is_true(reworded, "Ready")

    flipped = with_condition(reworded, "Ready", True, "Running", "", later)
    assert [each["type"] for each in flipped] == ["Ready", "Other"]
    assert find_condition(flipped, "Ready")["lastTransitionTime"] == "2030-01-01T13:00:00Z"
    assert is_true(flipped, "Ready")
    assert not is_true(flipped, "Absent")


def test_a_merge_patch_merges_maps_replaces_lists_and_removes_nulls():
    target = {"keep": 1, "drop": 2, "list": [1, 2], "map": {"a": 1, "b": 2}, "text": "x"}
    patch = {"drop": None, "list": [3], "map": {"b": None, "c": 3}, "text": {"n": None, "m": 1}}
    merged = merge_patch(target, patch)
    assert merged == {"keep": 1, "list": [3], "map": {"a": 1, "c": 3}, "text": {"m": 1}}
    assert target["map"] == {"a": 1, "b": 2}


def test_a_time_is_written_in_utc_with_four_digits_for_its_year():
    moment = datetime.fromisoformat("0286-06-25T05:34:05.1+02:00")
    assert format_time(moment) == "0286-06-25T03:34:05Z"


MERGES = {
    "a value replaces": ({"gpus": 1}, {"gpus": 2}, {"gpus": 2}),
    "a key is added": ({"gpus": 1}, {"cpu": 2}, {"gpus": 1, "cpu": 2}),
    "null removes": ({"gpus": 1, "cpu": 2}, {"gpus": None, "absent": None}, {"cpu": 2}),
    "a stored null stays": ({"zone": None}, {"gpus": 1}, {"zone": None, "gpus": 1}),
    "maps in lists do not merge": ({"env": [{"a": 1}]}, {"env": [{"b": 2}]}, {"env": [{"b": 2}]}),
    "a list replaces the whole": ({"gpus": 1}, ["x"], ["x"]),
    "null replaces the whole": ({"gpus": 1}, None, None),
    "a map replaces a list": (["x"], {"gpus": 1, "cpu": None}, {"gpus": 1}),
    "a new map loses its nulls": ({}, {"spec": {"idle": {"ttl": None}}}, {"spec": {"idle": {}}}),
}


@pytest.mark.parametrize(("target", "patch", "merged"), MERGES.values(), ids=MERGES)
def test_a_merge_patch_follows_rfc_7386_and_leaves_its_inputs_alone(target, patch, merged):
    before = repr((target, patch))
    assert merge_patch(target, patch) == merged
    assert repr((target, patch)) == before


def test_a_map_that_appears_twice_is_patched_in_one_place():
    amounts = {"cpu": 1}
    merged = merge_patch({"requests": amounts, "limits": amounts}, {"limits": {"cpu": 2}})
    assert merged == {"requests": {"cpu": 1}, "limits": {"cpu": 2}}
