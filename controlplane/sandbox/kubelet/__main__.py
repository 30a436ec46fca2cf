"""`python -m controlplane.sandbox.kubelet DIR`, where DIR is a control plane's folder."""

import asyncio
import logging
import ssl
import sys
from pathlib import Path

import aiohttp
from aiohttp import web

from controlplane.sandbox.control_plane import ADMINS, read_ports
from controlplane.sandbox.hardware import SIMULATED_LABEL
from controlplane.sandbox.kube import Object
from controlplane.sandbox.kubelet import server, volumes
from controlplane.sandbox.kubelet.api import Api, Informer
from controlplane.sandbox.kubelet.fleet import Fleet
from controlplane.sandbox.kubelet.tasks import spawn
from controlplane.sandbox.pki import Authority
from controlplane.sandbox.processes import LOOPBACK


async def main(directory: Path) -> None:
    ports = read_ports(directory)
    authority = Authority(directory / "pki")
    identity = authority.issue("simulated-nodes", ADMINS)
    log_dir = directory / "pod-logs"
    log_dir.mkdir(exist_ok=True)
    async with (
        aiohttp.ClientSession(
            f"https://{LOOPBACK}:{ports['api']}",
            connector=aiohttp.TCPConnector(ssl=authority.client_context(identity)),
            timeout=aiohttp.ClientTimeout(total=120),
            headers={"Accept-Encoding": "identity"},
        ) as session,
        asyncio.TaskGroup() as tasks,
    ):
        fleet = Fleet(Api(session), log_dir, ports["kubelet"])
        for informer in _informers(session, fleet):
            tasks.create_task(informer.run())
            await informer.listed.wait()
        fleet.remove_orphaned_logs()
        await _serve(
            server.kubelet_app(fleet), ports["kubelet"], authority.server_context(identity)
        )
        await _serve(server.exporter_app(fleet), ports["exporters"])


def _informers(session: aiohttp.ClientSession, fleet: Fleet) -> list[Informer]:
    def claim_changed(claim: Object) -> None:
        spawn(volumes.provision(fleet.api, claim))

    def volume_changed(volume: Object) -> None:
        spawn(volumes.reclaim(fleet.api, volume))

    simulated = {"labelSelector": SIMULATED_LABEL}
    bound = {"fieldSelector": "spec.nodeName!="}
    return [
        Informer(session, "/api/v1/nodes", simulated, fleet.node_changed, fleet.node_deleted),
        Informer(session, "/api/v1/pods", bound, fleet.pod_changed, fleet.pod_deleted),
        Informer(session, "/api/v1/persistentvolumeclaims", {}, claim_changed),
        Informer(session, volumes.VOLUMES, {}, volume_changed),
    ]


async def _serve(app: web.Application, port: int, tls: ssl.SSLContext | None = None) -> None:
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
    await runner.setup()
    await web.TCPSite(runner, LOOPBACK, port, ssl_context=tls, backlog=1024).start()


if __name__ == "__main__":
    logging.basicConfig(level="INFO", format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    asyncio.run(main(Path(sys.argv[1])))
