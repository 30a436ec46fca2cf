"""Celery's tasks, their routes and beat's schedule, derived from the apps' controllers."""

from celery import signals

from controlplane.celery import app
from controlplane.foundation import histograms
from controlplane.foundation.collector import settle_heap
from controlplane.foundation.controllers import Controller, installed_controllers


def register(controller: Controller) -> None:
    @app.task(name=controller.name, shared=False)
    def run() -> None:
        try:
            controller.run()
        finally:
            histograms.store_if_due()

    app.conf.task_routes[controller.name] = {"queue": controller.queue}
    if controller.every:
        seconds = controller.every.total_seconds()
        # A tick that no worker took before the next one is of no use.
        app.add_periodic_task(seconds, run.s(), name=controller.name, expires=seconds)


app.conf.task_routes = {}
for _controller in installed_controllers():
    register(_controller)


@signals.worker_init.connect
def _before_forking(**_: object) -> None:
    """The worker's processes share what is imported now."""
    for controller in installed_controllers():
        controller.import_handler()
    settle_heap()
