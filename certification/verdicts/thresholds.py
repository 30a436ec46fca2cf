"""Thresholds: CEL over a metric's `value`. Whatever cannot be judged fails."""

from collections.abc import Mapping
from enum import StrEnum

from cellwright.common.text import did_you_mean
from certification.logs.measurement import METRICS, Measurement
from certification.records import Record
from certification.verdicts.expressions import ExpressionError, holds


class Finding(StrEnum):
    MET = "ThresholdsMet"
    NOT_JUDGED = "NotJudged"
    VIOLATED = "ThresholdViolated"
    FAULT = "FaultReported"
    UNKNOWN_KEY = "UnknownThresholdKey"
    INVALID_EXPRESSION = "InvalidThresholdExpression"
    NO_DATA = "MeasurementTimeout"


class Judgement(Record):
    finding: Finding
    message: str

    @property
    def failed(self) -> bool:
        return self.finding not in (Finding.MET, Finding.NOT_JUDGED)


def check_thresholds(thresholds: dict[str, str]) -> dict[str, str]:
    """Raises ValueError for a threshold that could never be judged."""
    for key, expression in thresholds.items():
        if key not in METRICS:
            hint = did_you_mean(key, METRICS) or f" Use {', '.join(METRICS)}."
            raise ValueError(f"{key!r} is not a metric.{hint}")
        try:
            holds(expression, {"value": 1.0})
        except ExpressionError as error:
            raise ValueError(f"{key}: {error}") from None
    return thresholds


def judge(measurement: Measurement, thresholds: Mapping[str, str]) -> Judgement:
    if problem := measurement.problem:
        return Judgement(Finding.FAULT if measurement.shows_fault else Finding.NO_DATA, problem)
    values = measurement.values()
    judgements = [_judge_one(key, rule, values.get(key)) for key, rule in thresholds.items()]
    if failures := [judgement for judgement in judgements if judgement.failed]:
        return Judgement(failures[0].finding, " ".join(each.message for each in failures))
    if judgements:
        return Judgement(Finding.MET, " ".join(each.message for each in judgements))
    if measurement.dcgm:
        return Judgement(Finding.MET, "Every DCGM test that ran passed.")
    return Judgement(Finding.NOT_JUDGED, "It ran, but was not judged: no threshold is set.")


def _judge_one(key: str, expression: str, value: float | None) -> Judgement:
    if key not in METRICS:
        return Judgement(Finding.UNKNOWN_KEY, f"{key!r} is not a metric.")
    if value is None:
        return Judgement(Finding.NO_DATA, f"The log gives no {key}.")
    try:
        met = holds(expression, {"value": float(value)})
    except ExpressionError as error:
        return Judgement(Finding.INVALID_EXPRESSION, str(error))
    if met:
        return Judgement(Finding.MET, f"{key} is {value:g}, which meets {expression}.")
    return Judgement(Finding.VIOLATED, f"{key} is {value:g}, which fails {expression}.")
