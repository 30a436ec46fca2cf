"""Summaries of workloads for other pages. Everyone sees who uses GPUs; only the team sees more."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from uuid import UUID

from django.db.models import Exists, OuterRef
from django.urls import reverse

from controlplane.accounts.models import User
from scheduling.models import Claim
from workloads.models import Workload


@dataclass(frozen=True, slots=True)
class Mention:
    uid: UUID
    title: str
    owner: str | None
    queue: str
    gpus: int
    phase: str
    guaranteed: bool | None
    utilization: float | None
    visible: bool

    @property
    def url(self) -> str:
        """The workload's page if the user may see it, and otherwise its place on the map."""
        if self.visible:
            return reverse("workloads:detail", args=[self.uid])
        return f"{reverse('dashboard:map')}?workload={self.uid}"


def mentions(user: User, uids: Iterable[object]) -> dict[str, Mention]:
    """Summaries by uid, including claims with no workload, such as a HiveD group's."""
    wanted = set()
    for uid in uids:
        with suppress(ValueError):
            wanted.add(UUID(str(uid)))
    visible = Exists(Workload.objects.visible_to(user).filter(pk=OuterRef("pk")))
    rows = Workload.objects.filter(uid__in=wanted, deleted_at=None).annotate(visible=visible)
    columns = ("owner__username", "queue_name", "gpus", "phase", "guaranteed", "utilization")
    claims = Claim.objects.filter(holder__in=wanted).values_list(
        "holder", "title", "queue__name", "gpus", "state", "guaranteed"
    )
    bare = {
        str(uid): Mention(uid, title, None, queue or "", gpus, state, guaranteed, None, False)
        for uid, title, queue, gpus, state, guaranteed in claims
    }
    return bare | {
        str(uid): Mention(uid, f"{namespace}/{name}", *rest)
        for uid, namespace, name, *rest in rows.values_list(
            "uid", "namespace", "name", *columns, "visible"
        )
    }
