import asyncio
import logging
import math
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress

logger = logging.getLogger(__name__)

_running: set[asyncio.Task[object]] = set()  # the event loop holds tasks only weakly


def spawn(work: Coroutine[None, None, object]) -> asyncio.Task[object]:
    """Run in the background. A failure is logged, and ends that one task alone."""
    task = asyncio.create_task(work)
    _running.add(task)
    task.add_done_callback(_finished)
    return task


def _finished(task: asyncio.Task[object]) -> None:
    _running.discard(task)
    if not task.cancelled() and (error := task.exception()):
        logger.error("A simulation failed", exc_info=error)


class Changes:
    """Lets several tasks wait, each for its own condition, on state that they share."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def notify(self) -> None:
        self._event.set()
        self._event = asyncio.Event()

    async def until(self, condition: Callable[[], object], deadline: float = math.inf) -> bool:
        """Wait for the condition, or for a time of day. Say whether it holds."""
        with suppress(TimeoutError):
            async with asyncio.timeout(None if deadline == math.inf else deadline - time.time()):
                while not condition():
                    await self._event.wait()
        return bool(condition())
