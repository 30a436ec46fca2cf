"""Why the watched file is not in force, kept as events so that a page can say it."""

from controlplane.cluster.models import Event

_SUBJECT = "HivedConfig"
_REFUSED = "ConfigRefused"


def note_refusal(message: str) -> None:
    Event.objects.create(
        subject=_SUBJECT, type=Event.Type.WARNING, reason=_REFUSED, message=message
    )


def note_acceptance() -> None:
    if standing_refusal():
        message = "A configuration was accepted."
        Event.objects.create(subject=_SUBJECT, reason="ConfigAccepted", message=message)


def standing_refusal() -> str:
    """The latest refusal, or nothing if a configuration has been accepted since."""
    last = Event.objects.filter(subject=_SUBJECT).order_by("-pk").first()
    return last.message if last and last.reason == _REFUSED else ""
