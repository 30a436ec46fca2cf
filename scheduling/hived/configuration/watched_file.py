"""Applies a HiveD configuration file whenever what it says changes."""

import logging
import time
from pathlib import Path

from django.db import transaction

from controlplane.foundation.documents import MAX_BYTES, read_document
from controlplane.foundation.errors import CellwrightError
from controlplane.foundation.kinds import Result
from scheduling.hived.configuration.applying import apply_config
from scheduling.hived.configuration.refusals import note_acceptance, note_refusal

logger = logging.getLogger(__name__)

_POLL_SECONDS = 1.0
_RETRY_SECONDS = 60.0  # another queue's quota, or the cluster, may have been the obstacle


class WatchedFile:
    """It reads the content and not the time, since Kubernetes swaps a ConfigMap in by a link."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._seen: bytes | None = None
        self._tried: bytes | None = None
        self._applied: object = None
        self._problem = ""
        self._poll_at = self._retry_at = 0.0

    def poll_if_due(self) -> None:
        if time.monotonic() >= self._poll_at:
            self.poll()
            self._poll_at = time.monotonic() + _POLL_SECONDS

    def poll(self) -> None:
        try:
            with self._path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
        except OSError as error:
            self._tried = None
            return self._refuse(f"{error.strerror}.")
        # Half of a file can be valid, so a change counts once it has been seen twice.
        is_steady, self._seen = self._seen in (None, content), content
        is_due = content != self._tried or (self._problem and time.monotonic() >= self._retry_at)
        if is_steady and is_due:
            self._apply(content)
            self._tried, self._retry_at = content, time.monotonic() + _RETRY_SECONDS
        return None

    def _apply(self, content: bytes) -> None:
        try:
            document = read_document(content)
            if document.data != self._applied or document.faults:
                with transaction.atomic(), document.located() as data:
                    applied = apply_config(data, actor=None)[0]
                self._applied = document.data
                if applied.result is not Result.UNCHANGED:
                    logger.info("Applied %s. %s", self._path, " ".join(applied.warnings))
            elif self._problem:  # the edit was undone
                note_acceptance()
            self._problem = ""
        except CellwrightError as error:
            faults = [f"Line {e.line}: {e}" if e.line else str(e) for e in error.errors[:10]]
            self._refuse(" ".join(faults) or str(error))

    def _refuse(self, problem: str) -> None:
        if problem != self._problem:
            message = f"{self._path} was refused, and the running configuration stays. {problem}"
            logger.error(message)
            note_refusal(message)
        self._problem = problem
