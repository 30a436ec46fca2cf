"""The simulated kubelet's asynchronous Kubernetes client and informer."""

import asyncio
import logging
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import aiohttp
import msgspec

from controlplane.sandbox.kube import STRATEGIC_PATCH, Object

logger = logging.getLogger(__name__)

RETRY_SECONDS = 1
_NETWORK_ERRORS = (aiohttp.ClientError, TimeoutError)


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def seconds_of(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


class Api:
    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session
        self._in_flight = asyncio.Semaphore(16)

    async def call(
        self, method: str, path: str, body: Object | None = None, **options: Any
    ) -> Object | None:
        """Return the response, or None on a client error. Retries throughout an outage."""
        headers = {"Content-Type": STRATEGIC_PATCH if method == "PATCH" else "application/json"}
        data = None if body is None else msgspec.json.encode(body)
        while True:
            try:
                async with (
                    self._in_flight,
                    self._session.request(
                        method, path, data=data, headers=headers, **options
                    ) as reply,
                ):
                    content = await reply.read()
                if reply.ok:
                    return msgspec.json.decode(content)
                if reply.status < 500 and reply.status != 429:
                    if reply.status not in (404, 409):
                        logger.warning("%s %s: %s", method, path, content.decode(errors="replace"))
                    return None
            except _NETWORK_ERRORS as error:
                logger.debug("%s %s: %r", method, path, error)
            await asyncio.sleep(RETRY_SECONDS)


class Informer:
    """Lists and watches a collection, and calls back when an object changes or is deleted."""

    def __init__(
        self,
        session: aiohttp.ClientSession,
        path: str,
        selectors: dict[str, str],
        on_change: Callable[[Object], None],
        on_delete: Callable[[Object], None] = lambda _: None,
    ) -> None:
        self._session = session
        self._path = path
        self._selectors = selectors
        self._on_change = on_change
        self._on_delete = on_delete
        self._known: dict[str, Object] = {}
        self.listed = asyncio.Event()

    async def run(self) -> None:
        while True:
            try:
                version: str | None = await self._list()
                while version:
                    version = await self._watch(version)
            except (*_NETWORK_ERRORS, msgspec.DecodeError) as error:
                logger.warning("Lost the watch on %s: %r", self._path, error)
                await asyncio.sleep(RETRY_SECONDS)

    async def _list(self) -> str:
        async with self._session.get(
            self._path, params=self._selectors, raise_for_status=True
        ) as reply:
            listing = msgspec.json.decode(await reply.read())
        present = {item["metadata"]["uid"] for item in listing["items"]}
        for uid in self._known.keys() - present:
            self._apply("DELETED", self._known[uid])
        for item in listing["items"]:
            self._apply("MODIFIED", item)
        self.listed.set()
        return listing["metadata"]["resourceVersion"]

    async def _watch(self, version: str) -> str | None:
        """Run one watch. Return the resourceVersion to resume from, or None if it expired."""
        query = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": "600"}
        async with self._session.get(
            self._path,
            params={**self._selectors, **query, "resourceVersion": version},
            timeout=aiohttp.ClientTimeout(total=660),
            raise_for_status=True,
            read_bufsize=2**22,  # an event is one line, as long as the largest object
        ) as reply:
            async for line in reply.content:
                event = msgspec.json.decode(line)
                if event["type"] == "ERROR":
                    return None
                version = event["object"]["metadata"]["resourceVersion"]
                if event["type"] != "BOOKMARK":
                    self._apply(event["type"], event["object"])
        return version

    def _apply(self, change: str, item: Object) -> None:
        item["metadata"].pop("managedFields", None)
        try:
            if change == "DELETED":
                self._known.pop(item["metadata"]["uid"], None)
                self._on_delete(item)
            else:
                self._known[item["metadata"]["uid"]] = item
                self._on_change(item)
        except Exception:  # one odd object must not stop every node
            logger.exception("Cannot simulate %s", item["metadata"]["name"])
