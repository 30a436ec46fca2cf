from certification.models import KnownNode
from controlplane.cluster.models import Node


def forget_deleted_nodes() -> None:
    KnownNode.objects.exclude(uid__in=Node.objects.values("uid")).delete()
