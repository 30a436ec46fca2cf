import signal
from typing import Any

from django.core.management.base import BaseCommand

from controlplane.cluster.watcher.process import Watcher
from controlplane.foundation.collector import settle_heap


class Command(BaseCommand):
    help = "List and watch the cluster's nodes, pods and Cellwright's own objects, until stopped."
    requires_system_checks: list[str] = []

    def handle(self, *args: Any, **options: Any) -> None:
        settle_heap()
        watcher = Watcher()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: watcher.stop())
        watcher.run()
