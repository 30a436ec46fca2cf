"""What follows from idleness: a warning, an offer to the scheduler, or a stop."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from cellwright.common.durations import format_duration, format_time
from controlplane.cluster.installation import current_settings
from controlplane.cluster.models import Event
from controlplane.cluster.settings_spec import IdlePolicy
from scheduling.columns import Evidence
from scheduling.idle import hold_idle_cap, offer_idle, record_eviction
from scheduling.models import IdleOffer, Preemption
from workloads.models import Workload
from workloads.services import stop_workload
from workloads.signals import idle_warned
from workloads.utilization.idle.assessing import Assessment
from workloads.utilization.idle.rules import Rules
from workloads.utilization.models import GpuWorkload

RETRY_AFTER = timedelta(minutes=15)  # when a root could not be deleted; longer than any interval
_WARN_AGAIN_AFTER = timedelta(minutes=5)
_MOST_GPUS_SHOWN = 256


def last_evictions(now: datetime) -> dict[str, Preemption]:
    """By victim, the latest eviction for idleness that is under way or has just ended."""
    lately = Q(finished_at=None) | Q(finished_at__gt=now - RETRY_AFTER)
    evictions = Preemption.objects.filter(lately, reason=Preemption.Reason.IDLE, report_only=False)
    return {eviction.victim: eviction for eviction in evictions.order_by("pk")}


def newly_at_risk(assessments: Sequence[Assessment], now: datetime) -> list[GpuWorkload]:
    """Those to warn, marked as not warned. One that pauses between steps is not told each time."""
    rows = [each.holder.row for each in assessments if each.holder.row.deadline]
    due = [
        row
        for row in rows
        if row.warned_at is None
        or (
            row.idle_since
            and row.warned_at < row.idle_since
            and now - row.warned_at > _WARN_AGAIN_AFTER
        )
    ]
    for row in due:
        row.warned_at = None
    return due


def record_warnings(rows: Sequence[GpuWorkload]) -> None:
    Event.objects.bulk_create(
        Event(subject=row.uid, type=Event.Type.WARNING, reason="GpusIdle", message=row.message)
        for row in rows
    )
    if rows:
        idle_warned.send(sender=GpuWorkload, rows=rows)


@dataclass(frozen=True, slots=True)
class _Sentence:
    """A stop that needs no waiter."""

    assessment: Assessment
    since: datetime
    reason: str
    message: str
    terms: Mapping[str, object]


def reclaim(assessments: Sequence[Assessment], spared: set[str], rules: Rules) -> None:
    """`spared` are those already being stopped, and those that lately could not be."""
    offers, sentences, now = [], [], timezone.now()
    for each in assessments:
        row, workload = each.holder.row, each.holder.workload
        if each.measurement is None or row.uid in spared or (workload and workload["stop"]):
            continue
        if each.measurement.expires_at <= now:  # this cycle was held up
            continue
        # By the readings' time, not ours: they must show the whole grace period as idle.
        overdue = row.warned_at and row.deadline and each.measurement.read_at >= row.deadline
        if overdue and each.policy.policy is IdlePolicy.ON_PRESSURE:
            offers.append(_offer(each, each.measurement.expires_at))
        if overdue and each.policy.policy is IdlePolicy.ALWAYS:
            sentences.append(_for_idleness(each))
        elif sentence := _for_underuse(each, each.measurement.read_at, rules):
            sentences.append(sentence)
    if sentences:
        _carry_out(sorted(sentences, key=lambda sentence: sentence.since))
    offer_idle(offers)  # last, or the scheduler that this wakes would race us for the cap


def withdraw_if_only_reporting(**_: object) -> None:
    """Switching `reportOnly` on is the emergency brake, so it cannot wait for the next cycle."""
    if current_settings().idle.report_only:
        offer_idle(list(IdleOffer.objects.filter(report_only=True)))


def _offer(assessment: Assessment, expires_at: datetime) -> IdleOffer:
    row = assessment.holder.row
    assert row.idle_since is not None
    return IdleOffer(
        owner=row.uid,
        title=row.title,
        pods=_foreign_pods(assessment),
        since=row.idle_since,
        expires_at=expires_at,
        report_only=assessment.policy.report_only,
        evidence=_evidence(assessment, row.idle_since, assessment.policy.public),
    )


def _for_idleness(assessment: Assessment) -> _Sentence:
    policy, since = assessment.policy, assessment.holder.row.idle_since
    assert since is not None
    message = (
        f"Its GPU use was under {policy.threshold:g}% for {format_duration(policy.grace_period)}, "
        "and its idle policy is Always."
    )
    return _Sentence(assessment, since, "Idle", message, policy.public)


def _for_underuse(assessment: Assessment, read_at: datetime, rules: Rules) -> _Sentence | None:
    monitoring, since = rules.settings.resource_monitoring, assessment.holder.row.low_since
    if since is None or not rules.ends_underused(assessment.holder.workload):
        return None
    if read_at < since + monitoring.terminate_underutilized_after:
        return None
    threshold = monitoring.low_utilization_threshold
    after = format_duration(monitoring.terminate_underutilized_after)
    message = f"Every one of its GPUs was under {threshold:g}% busy for {after}."
    terms = {"source": "resourceMonitoring", "threshold": threshold, "gracePeriod": after}
    return _Sentence(assessment, since, "GpuUtilizationLow", message, terms)


def _carry_out(sentences: Sequence[_Sentence]) -> None:
    reports = Preemption.objects.filter(report_only=True, created_at__gte=sentences[0].since)
    reported = dict(reports.order_by("pk").values_list("victim", "created_at"))
    capped = False
    for sentence in sentences:
        preemption = _preemption(sentence)
        if not preemption.report_only:
            capped = capped or not _stop(preemption, sentence)
        elif reported.get(preemption.victim, sentence.since) <= sentence.since:  # once a spell
            preemption.finished_at = preemption.created_at
            preemption.save()


def _preemption(sentence: _Sentence) -> Preemption:
    assessment = sentence.assessment
    row = assessment.holder.row
    return Preemption(
        victim=row.uid,
        victim_title=row.title,
        victim_queue=row.queue,
        foreign_pods=_foreign_pods(assessment),
        reason=Preemption.Reason.IDLE,
        message=sentence.message,
        requeue=False,
        report_only=assessment.policy.report_only,
        gpus=row.gpus,
        evidence=_evidence(assessment, sentence.since, sentence.terms),
    )


@transaction.atomic
def _stop(preemption: Preemption, sentence: _Sentence) -> bool:
    """False if the cap, which the scheduler spends too, allows no more."""
    if hold_idle_cap(preemption.created_at) <= 0:
        return False
    if preemption.foreign_pods:
        record_eviction(preemption)
    elif workload := Workload.objects.unfinished().filter(uid=preemption.victim).first():
        record_eviction(preemption)
        stop_workload(workload, sentence.reason, sentence.message)
    return True


def _foreign_pods(assessment: Assessment) -> list[str]:
    holder = assessment.holder
    return [] if holder.row.workload_uid else [pod.uid for pod in holder.pods]


def _evidence(assessment: Assessment, since: datetime, terms: Mapping[str, object]) -> Evidence:
    holder = assessment.holder
    gpus = [
        {"pod": pod.name, "node": pod.node, "gpu": device.key, "utilization": device.utilization}
        for pod in holder.pods
        for device in pod.devices
    ]
    return {
        "idleSince": format_time(since),
        "policy": terms,
        "readings": [
            {"time": format_time(datetime.fromtimestamp(at, UTC)), "utilization": aggregated}
            for at, _, aggregated in holder.row.recent[-20:]
        ],
        "gpus": gpus[:_MOST_GPUS_SHOWN],
    }
