import signal
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError

from controlplane.foundation.collector import settle_heap
from scheduling.hived.serving.endpoint import Endpoint
from scheduling.scheduler.process import Process


class Command(BaseCommand):
    help = "Run the scheduler. A second one stands by until the first one's lease ends."
    requires_system_checks = []  # they would import every view, which this process never serves

    def handle(self, *args: Any, **options: Any) -> None:
        settle_heap()
        process = Process(_config_watch()) if settings.HIVED_CONFIG else Process()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: process.stopping.set())
        with ExitStack() as cleanup:
            if settings.EXTENDER_PORT:
                _listen(cleanup)
            process.run()


def _config_watch() -> Callable[[], None]:
    from scheduling.hived.configuration.watched_file import WatchedFile

    return WatchedFile(Path(settings.HIVED_CONFIG)).poll_if_due


def _listen(cleanup: ExitStack) -> None:
    from scheduling.hived.serving.listener import listening

    tls = settings.EXTENDER_TLS_CERT, settings.EXTENDER_TLS_KEY, settings.EXTENDER_CLIENT_CA
    endpoint = Endpoint(settings.EXTENDER_PORT, settings.EXTENDER_HOST, *tls)
    try:
        endpoint.check()
        cleanup.enter_context(listening(endpoint))
    except ValueError as error:
        raise CommandError(error) from None
    except OSError as error:
        raise CommandError(f"Cannot listen on the extender's port: {error}.") from None
