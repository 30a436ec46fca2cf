import uuid
from datetime import timedelta

import pytest
from django.db.models import Value
from django.utils import timezone

from controlplane.cluster.models import Pod
from controlplane.foundation.models import ReconcileRequest
from controlplane.foundation.queries import (
    Delete,
    Insert,
    Update,
    insert,
    iterate,
    prepared,
    prepared_change,
)

pytestmark = pytest.mark.django_db

NOW = timezone.now()
OWNERS = [uuid.uuid4() for _ in range(3)]


@pytest.fixture(autouse=True)
def pods():
    insert(
        Pod(
            uid=f"p{n}",
            name="%s <argument 0>",
            gpus=n,
            workload_uid=OWNERS[n % 3],
            labels={"n": "é" * n},
            created_at=NOW + timedelta(seconds=n),
        )
        for n in range(6)
    )


def chosen(owners, since, name, *, shape):
    rows = Pod.objects.filter(workload_uid__in=owners, created_at__gte=since, name=name, phase="")
    return SHAPES[shape](rows.order_by("uid"))


SHAPES = {
    "models": lambda rows: rows,
    "dicts": lambda rows: rows.values(),
    "tuples": lambda rows: rows.values_list("workload_uid", "labels", "created_at"),
    "flat": lambda rows: rows.values_list("gpus", flat=True)[:2],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_prepared_query_answers_as_the_queryset_does_with_each_new_value(shape):
    query = prepared(chosen)
    for owners, seconds in [(OWNERS, 0), (OWNERS[:1], 0), (set(OWNERS[1:]), 4), (OWNERS, 5)]:
        values = owners, NOW + timedelta(seconds=seconds), "%s <argument 0>"
        assert query(*values, shape=shape) == list(chosen(*values, shape=shape)) != []
    assert query.first(OWNERS, NOW, "' OR ''='", shape=shape) is None


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("owners", [OWNERS, []], ids=["some", "none"])
def test_iterating_gives_the_querysets_rows(shape, owners):
    rows = chosen(owners, NOW, "%s <argument 0>", shape=shape)
    assert list(iterate(rows)) == list(rows)


def test_it_is_built_once_and_asks_nothing_for_an_empty_collection(django_assert_num_queries):
    built = []

    @prepared
    def sized(sizes):
        built.append(sizes)
        return Pod.objects.filter(gpus__in=sizes)

    with django_assert_num_queries(2):
        assert [len(sized(sizes)) for sizes in ([1], [], [1, 2, 3])] == [1, 0, 3]
    assert len(built) == 1
    with pytest.raises(TypeError, match="cannot take None"):
        sized(None)


def test_prepared_changes_touch_only_their_rows():
    @prepared_change
    def bind(uids, moment):
        return Update(Pod.objects.filter(uid__in=uids), {"bound_at": moment, "node_name": "n1"})

    @prepared_change
    def drop(owner):
        return Delete(Pod.objects.filter(workload_uid=owner))

    assert (bind(["p0", "p1", "absent"], NOW), bind([], NOW), drop(OWNERS[0])) == (2, 0, 2)
    bound = Pod.objects.exclude(bound_at=None).values_list("uid", "bound_at", "node_name")
    assert (list(bound), Pod.objects.count()) == ([("p1", NOW, "n1")], 4)


def test_a_prepared_insert_adds_a_row_for_each_that_it_selects():
    @prepared_change
    def note(uids):
        rows = Pod.objects.filter(uid__in=uids).values_list(Value("%s"), "gpus")
        return Insert(ReconcileRequest, ("model", "key"), rows)

    assert note(["p1", "p4", "absent"]) == 2
    assert set(ReconcileRequest.objects.values_list("model", "key")) == {("%s", 1), ("%s", 4)}
