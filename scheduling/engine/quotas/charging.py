"""Charging a claim to its queue's cells where it already is."""

from collections.abc import Collection

from scheduling.engine.hardware.nodes import Booking
from scheduling.engine.quotas.virtual_cells import View, VirtualNode
from scheduling.engine.state.claims import Claim


def adopt(claim: Claim, held: Collection[object] = ()) -> bool:
    """Bind cells under all of its pods with the invariant intact, or change nothing."""
    bookings = sorted([b for b in claim.bookings if b.pool], key=lambda b: -b.count)
    if not bookings:
        # Its nodes are gone, and it is about to restart; or its GPUs have left the tree.
        return not any(booking.by_index for booking in claim.bookings)
    assert bookings[0].pool is not None
    view = claim.queue.views.get((bookings[0].pool.model, claim.spec.pinned))
    if view is None:
        return False
    # One small cell is the thriftiest for a pod, but it can cut up the rack that a gang needs.
    for largest_first in (False, True) if len(bookings) > 1 else (False,):
        if _charge_all(bookings, view, held, largest_first):
            finish_charging(claim.bookings)
            return True
    return False


def _charge_all(
    bookings: list[Booking], view: View, held: Collection[object], largest_first: bool
) -> bool:
    bound_here = []
    for booking in bookings:
        place = _place_for(booking, view, held, largest_first)
        if place is None:
            break
        if place.pool is None and booking.pool:
            place.bind(booking.pool, booking)
            bound_here.append(place)
        place.charge(booking)
    else:
        return True
    for booking in bookings:
        if booking.cell:
            booking.cell.discharge(booking)
    for place in bound_here:
        place.virtual.settle()
    return False


def _place_for(
    booking: Booking, view: View, held: Collection[object], largest_first: bool
) -> VirtualNode | None:
    pool = booking.pool
    assert pool is not None
    if booking.hint:
        for place in pool.promises:
            ours = place.virtual.view is view and place.hint() == booking.hint
            if ours and place.holds(booking, pool):
                return place
    places = view.places_on(pool, held, largest_first=largest_first)
    return next((place for place in places if place.holds(booking, pool)), None)


def finish_charging(bookings: list[Booking]) -> None:
    """Shelter CPU-only pods in the gang's own cells, and note where each cell is bound."""
    for booking in bookings:
        if not booking.count and booking.node.pools:
            for cell in (b.cell for b in bookings if b.node is booking.node and b.count):
                if cell and cell.pool and cell.carries(cell.pool, booking.requests):
                    cell.charge(booking)
                    break
        booking.hint = booking.cell.hint() if booking.cell else ""
