"""How keeping Kueue in step last went, as `status.kueue` of the Settings shows it."""

from cellwright.common.durations import format_time
from controlplane.cluster.models import Event, Installation
from controlplane.foundation.schema import Json

SUBJECT = "settings/kueue"  # of its events
READY = "READY"
FAILED = "FAILED"
_MOST_EVENTS = 50


def kueue_status(installation: Installation) -> Json | None:
    """None while admission is built in. The phase is null until the first round has ended."""
    if not installation.kueue:
        return None
    newest = Event.objects.filter(subject=SUBJECT).order_by("-pk")[:_MOST_EVENTS]
    events = [
        {"type": e.type, "reason": e.reason, "message": e.message, "time": format_time(e.at)}
        for e in newest
    ]
    shown = {key: installation.kueue.get(key) for key in ("phase", "message", "apiVersion")}
    return {**shown, "problems": installation.kueue.get("problems", []), "events": events}
