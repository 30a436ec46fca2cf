"""HiveD's routes, and how it words an error."""

import logging
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from cellwright.common.text import storable
from controlplane.cluster.kube.errors import ClusterError
from controlplane.foundation.errors import CellwrightError, Invalid, NotFound
from scheduling.hived.inspect_api import inspection
from scheduling.hived.serving.calls import filter_reply
from scheduling.hived.serving.extender import Extender

logger = logging.getLogger(__name__)

FILTER, BIND, PREEMPT = (f"/v1/extender/{verb}" for verb in ("filter", "bind", "preempt"))


class Reply(NamedTuple):
    status: int
    body: object


def respond(extender: Extender, method: str, path: str, content: bytes) -> Reply:
    """Never raises. kube-scheduler reads the errors of filter and bind from a reply of 200."""
    verbs = {FILTER: extender.filter, BIND: extender.bind, PREEMPT: extender.preempt}
    if path not in verbs:
        return respond_to_read(method, path)
    reply = _guarded(lambda: verbs[path](_body(method, content)))
    if reply.status == 200 or path == PREEMPT:
        return reply
    error = f"Code: {reply.status}, Message: {reply.body}"
    return Reply(200, filter_reply(Error=error) if path == FILTER else {"Error": error})


def respond_to_read(method: str, path: str) -> Reply:
    return _guarded(lambda: _read(method, storable(path)))


def refusal(status: int, message: str) -> Reply:
    return Reply(
        status, f"hivedscheduler: {'User' if status < 500 else 'Platform'} Error: {message}"
    )


def _read(method: str, path: str) -> object:
    if path != "/" and not path.startswith(inspection.PREFIX):
        raise NotFound(f"There is no path {path[:253]}.")
    if method != "GET":
        raise Invalid.at("", f"{method} is not allowed here; use GET.")
    if path == "/":
        return {"paths": [FILTER, BIND, PREEMPT, *inspection.PATHS]}
    return inspection.inspect(path.removeprefix(inspection.PREFIX))


def _body(method: str, content: bytes) -> object:
    if method != "POST":
        raise Invalid.at("", f"{method} is not allowed here; use POST.")
    try:
        return msgspec.json.decode(content)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Invalid.at("", f"The body is not JSON: {error}.") from None


def _guarded(answer: Callable[[], object]) -> Reply:
    try:
        return Reply(200, answer())
    except ClusterError as error:
        return refusal(500, str(error))
    except CellwrightError as error:
        return refusal(404 if isinstance(error, NotFound) else 400, str(error))
    except Exception:
        logger.exception("A call of HiveD's protocol failed.")
        return refusal(500, "The call failed; the server's log says why.")
