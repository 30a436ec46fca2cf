import uuid

import pytest
from django.utils import timezone

from controlplane.cluster.models import Pod
from controlplane.foundation.queries import read_rows, update_rows, upsert_rows

pytestmark = pytest.mark.django_db


def test_rows_are_written_and_read_as_the_orm_would():
    pod = Pod(
        uid="a", gpus=1, workload_uid=uuid.uuid4(), labels={"é": "%s"}, created_at=timezone.now()
    )
    row = {field.name: getattr(pod, field.name) for field in Pod._meta.concrete_fields}
    upsert_rows(Pod, [row, row | {"uid": "b"}])
    upsert_rows(Pod, [row | {"gpus": 2, "name": "again"}], add=["gpus"])
    update_rows(Pod, [{"uid": "b", "controller": {"kind": "Job"}}])
    expected = [
        row | {"gpus": 3, "name": "again"},
        row | {"uid": "b", "controller": {"kind": "Job"}},
    ]
    pods = Pod.objects.order_by("uid")
    assert read_rows(pods, *row) == list(pods.values()) == expected
    assert read_rows(pods.filter(gpus=9), "uid") == []
