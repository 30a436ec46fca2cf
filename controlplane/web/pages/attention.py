"""What an operator should look at, the worst first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta

from django.db.models import Count, Min
from django.urls import reverse
from django.utils import timezone
from django.utils.text import Truncator

from cellwright.common.text import counted
from certification.models import NodeResult
from certification.states import Standing
from controlplane.accounts.models import User
from controlplane.cluster.installation import the_installation
from controlplane.cluster.kueue.status import FAILED
from controlplane.cluster.models import Node, NodeProblem
from controlplane.foundation.pages.tags import words
from controlplane.notifications.models import Channel
from scheduling.hardware import current_hardware
from scheduling.hived.configuration.refusals import standing_refusal
from scheduling.models import Claim, Preemption, Queue
from workloads.models import Workload
from workloads.phases import Phase
from workloads.unknown import unknown_objects
from workloads.utilization.models import GpuWorkload

LONG_WAIT = timedelta(hours=1)


@dataclass(frozen=True, slots=True)
class Concern:
    tone: str
    label: str
    text: str
    url: str


def concerns(user: User, queues: Sequence[Queue]) -> list[Concern]:
    return [
        *_bad_nodes(),
        *_absent_nodes(),
        *_shortfalls(queues),
        *_suspects(),
        *_kueue(),
        *_refused_file(user),
        *_stuck(user),
        *_orphans(user),
        *_failing_channels(user),
        *_idle(),
        *_moving(),
        *_long_waits(),
    ]


def _bad_nodes() -> Iterator[Concern]:
    problems = NodeProblem.objects.filter(node__managed=True).values_list("reason")
    for reason, count, first in problems.annotate(Count("node", distinct=True), Min("node")):
        if count == 1:
            yield Concern("bad", words(reason), first, reverse("dashboard:node", args=[first]))
        else:
            url = f"{reverse('dashboard:nodes')}?health=bad"
            yield Concern("bad", words(reason), counted(count, "node"), url)


def _absent_nodes() -> Iterator[Concern]:
    """Those that a HiveD configuration names, which count as Bad."""
    bad = [name for name, node in current_hardware().nodes.items() if not node.healthy]
    if count := len(bad) - Node.objects.filter(name__in=bad).count():
        said = f"{counted(count, 'configured node')} not in the cluster"
        yield Concern("bad", "Absent", said, f"{reverse('dashboard:map')}?colour=health")


def _shortfalls(queues: Sequence[Queue]) -> Iterator[Concern]:
    for queue in queues:
        if short := queue.status.get("shortfallGpus"):
            said = f"{queue.name} is {counted(short, 'GPU')} short of its quota"
            yield Concern("bad", "Shortfall", said, reverse("dashboard:queue", args=[queue.name]))


def _suspects() -> Iterator[Concern]:
    results = NodeResult.objects.filter(latest=True, standing=Standing.SUSPECT)
    if count := results.values("node").distinct().count():
        said = f"{counted(count, 'node')} in a test that failed"
        yield Concern("warn", "Suspect", said, reverse("certification:list"))


def _kueue() -> Iterator[Concern]:
    sync = the_installation().kueue
    if sync.get("phase") == FAILED:
        yield Concern("warn", "Kueue", sync["message"], reverse("dashboard:queues"))


def _refused_file(user: User) -> Iterator[Concern]:
    if user.is_admin and (said := standing_refusal()):
        yield Concern("warn", "HiveD", Truncator(said).chars(400), reverse("dashboard:queues"))


def _stuck(user: User) -> Iterator[Concern]:
    if count := Workload.objects.visible_to(user).filter(phase=Phase.ERROR).count():
        url = f"{reverse('workloads:list')}?whose=all&phase={Phase.ERROR}"
        yield Concern("warn", "Error", f"{counted(count, 'workload')} cannot run", url)


def _orphans(user: User) -> Iterator[Concern]:
    if user.is_admin and (count := unknown_objects().count()):
        said = f"{counted(count, 'object')} with our id that the database does not know"
        yield Concern("warn", "Unknown", said, reverse("api:unknown-objects"))


def _failing_channels(user: User) -> Iterator[Concern]:
    failing = Channel.objects.filter(enabled=True).exclude(failing_since=None)
    if user.is_admin and (count := failing.count()):
        said = f"{counted(count, 'notification channel')} failing"
        yield Concern(
            "warn", "Undelivered", said, reverse("admin:notifications_channel_changelist")
        )


def _idle() -> Iterator[Concern]:
    """In workloads. The overview's count of idle GPUs also has those of half-busy gangs."""
    found = GpuWorkload.objects.idle().aggregate(count=Count("*"), stoppable=Count("deadline"))
    if found["count"]:
        said = counted(found["count"], "workload")
        if found["stoppable"] == found["count"]:
            said += " at risk"
        elif found["stoppable"]:
            said += f", {found['stoppable']:,} of them at risk"
        yield Concern("warn", "Idle", said, f"{reverse('dashboard:preemptions')}#idle")


def _moving() -> Iterator[Concern]:
    if count := Preemption.objects.under_way().count():
        said = f"{counted(count, 'workload')} leaving"
        yield Concern("warn", "Preempting", said, reverse("dashboard:preemptions"))


def _long_waits() -> Iterator[Concern]:
    waiting = Claim.objects.waiting().filter(queued_at__lt=timezone.now() - LONG_WAIT)
    if count := waiting.exclude(queue=None).count():
        said = f"{count:,} submitted over an hour ago"
        yield Concern("wait", "Waiting", said, reverse("dashboard:queues"))
