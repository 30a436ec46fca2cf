"""Run beside an installation: has its workers reconcile every workload, and prints the seconds."""

import time

import django


def main() -> None:
    django.setup()
    from workloads.controllers import RECONCILE
    from workloads.models import Workload

    def wait_for_workers() -> None:
        leased = Workload.objects.filter(lease_holder__isnull=False)
        while Workload.objects.due().exists() or leased.exists():
            time.sleep(0.1)

    wait_for_workers()
    began = time.perf_counter()
    Workload.objects.unfinished().mark_due()
    RECONCILE.wake()
    wait_for_workers()
    print(time.perf_counter() - began)


if __name__ == "__main__":
    main()
