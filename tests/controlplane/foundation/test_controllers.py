import threading
from datetime import timedelta

import pytest
from django.db import OperationalError, connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from controlplane.foundation import histograms, leases
from controlplane.foundation.controllers import Controller, RowController
from controlplane.foundation.models import ControllerLease, ReconcileRequest
from controlplane.foundation.reconciling import Batch, LeaseLost, forget_orphaned_requests
from workloads.models import Workload

MINUTE = timedelta(minutes=1)


@pytest.fixture
def declare(db, monkeypatch):
    def controller(handler, kind=Controller, name="tests.work", **options):
        monkeypatch.setitem(globals(), "handler", handler)
        return kind(name, f"{__name__}.handler", **options)

    return controller


@pytest.fixture
def declare_rows(declare):
    return lambda handler, batch_size=10, **options: declare(
        handler, RowController, rows=Workload, batch_size=batch_size, **options
    )


def add_due(names):
    Workload.objects.bulk_create(Workload(name=name, spec={}, plan={}) for name in names)
    Workload.objects.mark_due()


def names(rows):
    return "".join(sorted(row.name for row in rows))


def ago(**how_long):
    return timezone.now() - timedelta(**how_long)


def test_one_worker_has_a_lease_until_it_releases_it_or_dies(db):
    first = leases.acquire("work", MINUTE)
    assert first and not leases.is_free("work") and not leases.acquire("work", MINUTE)
    leases.release("work", first)
    stalled = leases.acquire("work", MINUTE)
    assert stalled

    ControllerLease.objects.update(expires_at=ago(seconds=1))

    assert leases.acquire("work", MINUTE), "its holder died"
    leases.release("work", stalled)
    assert not leases.is_free("work")


def test_of_many_workers_at_once_one_gets_the_lease(transactional_db):
    together, holders = threading.Barrier(4), []

    def compete():
        together.wait()
        holders.append(leases.acquire("work", MINUTE))
        connection.close()

    threads = [threading.Thread(target=compete) for _ in range(together.parties)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()

    assert sorted(map(bool, holders)) == [False, False, False, True]


def test_a_step_is_taken_once_a_period(db):
    assert leases.once_every("step", MINUTE) and not leases.once_every("step", MINUTE)
    assert leases.once_every("step", timedelta(0))
    ControllerLease.objects.update(acquired_at=ago(minutes=1))
    assert leases.once_every("step", MINUTE)
    ControllerLease.objects.update(acquired_at=ago(hours=-1))
    assert leases.once_every("step", MINUTE), "the clock was set back"


def test_a_wake_up_during_a_run_is_served_by_one_more(transactional_db, declare, broker):
    runs = []

    def work():
        runs.append(None)
        if len(runs) == 1:
            controller.run(), controller.run()  # as other workers would

    controller = declare(work)
    controller.run()
    assert (len(runs), broker.llen("celery")) == (1, 1)
    controller.run()
    assert (len(runs), broker.llen("celery")) == (2, 1)


def test_a_controller_with_a_due_test_runs_only_when_it_holds(declare):
    runs = []
    controller = declare(
        lambda: runs.append(None), due=lambda: leases.has_elapsed("tests.work", MINUTE)
    )
    assert controller.is_due()
    controller.run(), controller.run()
    assert len(runs) == 1 and not controller.is_due()


def test_a_run_that_fails_gives_its_lease_back(declare):
    with pytest.raises(ZeroDivisionError):
        declare(lambda: 1 / 0).run()
    assert leases.is_free("tests.work")


def test_due_rows_come_in_batches_and_again_when_asked_for(declare_rows):
    batches, later = [], ago(hours=-1)

    def reconcile(batch):
        batches.append(names(batch.rows()))
        batch.due_at.update({row.pk: later for row in batch.rows() if row.name == "c"})

    add_due("abcde")
    controller = declare_rows(reconcile, batch_size=2)
    controller.run()

    assert batches == ["ab", "cd", "e"] and not controller.is_due()
    assert names(Workload.objects.filter(due_at=later)) == "c"
    assert not Workload.objects.exclude(lease_holder=None).exists()


def test_a_row_that_changes_while_it_is_leased_comes_again(declare_rows):
    batches = []

    def reconcile(batch):
        batches.append(names(batch.rows()))
        if len(batches) == 1:
            Workload.objects.filter(name="b").mark_due()

    add_due("ab")
    declare_rows(reconcile).run()
    assert batches == ["ab", "b"]


def fail_whole_batch(batch, done):
    if "c" in names(batch.rows()):
        raise ValueError
    done += batch.rows()


def fail_one_row(batch, done):
    for row in batch.rows():
        with batch.isolate(row):
            if row.name == "c":
                raise ValueError
            done.append(row)


@pytest.mark.parametrize("reconcile", [fail_whole_batch, fail_one_row])
def test_a_bad_row_delays_only_itself_and_is_retried(declare_rows, reconcile, caplog):
    add_due("abcde")
    done, bad = [], Workload.objects.filter(name="c")
    controller = declare_rows(lambda batch: reconcile(batch, done), retry_after=MINUTE)

    controller.run()

    assert names(done) == "abde" and not controller.is_due()
    errors = [each.message for each in caplog.records if each.exc_info]
    assert errors == [f"Could not reconcile {bad.get()}"]
    assert ago(seconds=-30) < bad.get().due_at <= ago(minutes=-1)
    bad.update(name="f", due_at=ago(seconds=1))
    controller.run()
    assert names(done) == "abdef"


def test_an_outage_of_the_database_is_blamed_on_no_row(declare_rows):
    def reconcile(batch):
        raise OperationalError

    add_due("ab")
    with pytest.raises(OperationalError):
        declare_rows(reconcile).run()
    assert not Workload.objects.exclude(due_at=None).exists()
    Workload.objects.update(lease_expires_at=ago(seconds=1))
    assert names(Workload.objects.due()) == "ab"


def test_an_expired_lease_is_taken_over_and_its_old_holder_can_write_nothing(db):
    add_due("a")
    row, stalled = Workload.objects.get(), Batch.lease(Workload, 1)
    assert Batch.lease(Workload, 1) is None

    Workload.objects.update(lease_expires_at=ago(seconds=1))
    successor = Batch.lease(Workload, 1)

    with pytest.raises(LeaseLost):
        stalled.update(row, message="stale")
    stalled.due_at[row.pk] = ago(seconds=1)
    stalled.release()
    assert list(successor.rows().values_list("message", "due_at")) == [("", None)]


def test_slow_work_renews_its_lease_but_not_at_every_step(db, django_assert_num_queries):
    add_due("a")
    batch = Batch.lease(Workload, 1)
    Workload.objects.update(lease_expires_at=ago(seconds=1))
    batch.renewed_at -= batch.duration.total_seconds()

    with django_assert_num_queries(1):
        assert list(batch.renewing("xyz")) == ["x", "y", "z"]

    assert not Workload.objects.due().exists()


def test_a_short_lease_is_renewed_before_it_expires(db):
    add_due("a")
    batch = Batch.lease(Workload, 1, timedelta(seconds=3))
    expires_at = Workload.objects.get().lease_expires_at
    batch.renewed_at -= 1
    batch.renew()
    assert Workload.objects.get().lease_expires_at > expires_at


def test_a_detached_row_stays_leased_after_its_batch(db):
    add_due("ab")
    batch = Batch.lease(Workload, 2)
    detached = batch.detach(batch.keys[0])
    batch.release()
    Workload.objects.mark_due()
    assert names(Workload.objects.due()) == "b"
    detached.release()
    assert names(Workload.objects.due()) == "ab"


def test_the_requests_of_deleted_rows_are_forgotten(db):
    add_due("ab")
    Workload.objects.filter(name="a").delete()
    forget_orphaned_requests()
    assert ReconcileRequest.objects.get().key == Workload.objects.get().pk


def test_runs_and_failures_are_counted_without_a_query(declare, declare_rows, api):
    def scrape():
        histograms.store()
        text = Client().get("/metrics", headers={"Authorization": f"Bearer {api.token}"}).text
        return {
            (each.name.removeprefix("cellwright_controller_"), controller): each.value
            for family in text_string_to_metric_families(text)
            for each in family.samples
            if (controller := each.labels.get("controller")) and "le" not in each.labels
        }

    add_due("abc")
    before = scrape()
    with CaptureQueriesContext(connection) as queries:
        declare_rows(lambda batch: 1 / 0, batch_size=2, name="workloads.reconcile").run()
        declare(lambda: None, name="workloads.sweep").run()
        with pytest.raises(ZeroDivisionError):
            declare(lambda: 1 / 0, name="workloads.sweep").run()
    assert not any("metrictotal" in query["sql"] for query in queries)

    grown = {key: value - before[key] for key, value in scrape().items()}
    for controller, failures in (("workloads.reconcile", 3), ("workloads.sweep", 1)):
        assert grown["runs_total", controller] == grown["duration_seconds_count", controller] == 2
        assert grown["failures_total", controller] == failures
        assert grown["duration_seconds_sum", controller] > 0
