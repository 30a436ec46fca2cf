"""The map's colours and patterns. A Paint is a set of CSS classes with its legend label."""

from dataclasses import dataclass, field
from typing import NamedTuple

COLOURINGS = {"queue": "Queue", "utilization": "Utilisation", "state": "State", "health": "Health"}


class Paint(NamedTuple):
    css: str
    label: str


FREE = Paint("free", "Free")
USED = Paint("accent", "Used")
RESERVING = Paint("warn reserving", "Reserving")
RESERVED = Paint("warn reserved", "Reserved")
BAD = Paint("bad broken", "Bad")
HEALTHY = Paint("healthy", "Healthy")
FOREIGN = Paint("muted", "Not started by Cellwright")
CERTIFYING = Paint("certifying", "Certification")
BORROWED = Paint("muted borrowed", "Borrowed")
UNMEASURED = Paint("unmeasured", "No reading")
IDLE = Paint("warn idle", "Idle")
# Each band's minimum utilisation, in percent.
LOADS = (
    (75, Paint("load4", "75–100%")),
    (50, Paint("load3", "50–75%")),
    (25, Paint("load2", "25–50%")),
    (5, Paint("load1", "5–25%")),
)

LEGENDS = {
    "queue": [FREE, BORROWED, RESERVING, RESERVED, BAD],
    "utilization": [*(paint for _, paint in LOADS), IDLE, UNMEASURED, FREE, BAD],
    "state": [FREE, USED, BORROWED, RESERVING, RESERVED, BAD],
    "health": [HEALTHY, BAD],
}


def load_paint(utilization: float | None) -> Paint:
    if utilization is None:
        return UNMEASURED
    return next((paint for least, paint in LOADS if utilization >= least), IDLE)


@dataclass(frozen=True, slots=True)
class Palette:
    colouring: str
    colours: dict[str, str] = field(default_factory=dict)
    workload: str = ""  # the selected workload's uid; others are dimmed
    queue: str = ""  # the selected queue; others are dimmed

    def used(self, queue: str, *, borrowed: bool, foreign: bool = False) -> Paint:
        """A GPU in use, when the map is coloured by queue or by state."""
        if self.colouring != "queue":
            paint = USED
        elif queue:
            paint = Paint(self.colours.get(queue, "muted"), queue)
        else:
            paint = FOREIGN if foreign else CERTIFYING
        return Paint(f"{paint.css} borrowed", f"{paint.label}, borrowed") if borrowed else paint
