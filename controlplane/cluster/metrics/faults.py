"""Detects hardware faults, and their repair, in GPU readings. Pure.

An XID or a counter is judged by its change, because both keep their value after a repair. A flag
that says "this card is broken" holds for as long as it is set.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from controlplane.cluster.metrics.devices import Device
from controlplane.foundation.schema import Json

HARDWARE_XIDS = {
    46: "the GPU stopped processing",
    48: "a double-bit ECC error",
    62: "a micro-controller halted",
    64: "a row could not be remapped",
    74: "an NVLink error",
    79: "the GPU fell off the bus",
    95: "an uncontained memory error",
    119: "its system processor timed out",
    120: "its system processor failed",
    140: "an unrecovered ECC error",
    143: "the GPU failed to initialise",
}
# A reset GPU often has no XID series. After this long without one, any XID counts as new.
_FORGET_XID_SECONDS = 300
_CHECKS = ("XID", "ECC", "remapped rows", "row remapping", "health")
_FAULT_FIELDS = ("xid", "row_remap_failure", "uncorrectable_ecc", "uncorrectable_rows", "healthy")


@dataclass(slots=True)
class Findings:
    memory: Json  # by GPU index: what the next readings are compared with
    faults: dict[str, str] = field(default_factory=dict)  # subject -> message
    cleared: set[tuple[int, str]] = field(default_factory=set)  # (GPU index, check)
    notices: list[str] = field(default_factory=list)  # reported as events; the node stays in use


def subject(index: int, check: str) -> str:
    return f"GPU {index} {check}"


def examine(devices: Iterable[Device], memory: Json, now: float) -> Findings:
    findings = Findings(dict(memory))
    for device in _restore_indexes(_cards(devices), memory):
        before = dict(memory.get(str(device.index), {}))
        if device.uuid and before.get("uuid", device.uuid) != device.uuid:
            findings.cleared.update((device.index, check) for check in _CHECKS)  # a new card
            before = {}
        if device.uuid:
            before["uuid"] = device.uuid
        _check_xid(device, before, findings, now)
        _check_counters(device, before, findings)
        _check_flags(device, findings)
        findings.memory[str(device.index)] = before
    return findings


def _cards(devices: Iterable[Device]) -> list[Device]:
    """Merge each card's MIG instances into one device, since any of them may report its faults."""
    cards: dict[int, Device] = {}
    for device in devices:
        card = cards.setdefault(device.index, device)
        if card is not device:
            gaps = [name for name in _FAULT_FIELDS if getattr(card, name) is None]
            cards[device.index] = replace(card, **{name: getattr(device, name) for name in gaps})
    return list(cards.values())


def _restore_indexes(cards: list[Device], memory: Json) -> list[Device]:
    """Restore the earlier indexes. When a card drops out, the later ones are renumbered."""
    if len(cards) >= len(memory):
        return cards
    indices = {state.get("uuid"): int(index) for index, state in memory.items()}
    if len(indices) < len(memory) or any(card.uuid not in indices for card in cards):
        return cards
    return [replace(card, index=indices[card.uuid]) for card in cards]


def _check_xid(device: Device, state: Json, findings: Findings, now: float) -> None:
    xid = device.xid
    if xid is None:
        if "xid" in state and now - state.setdefault("xidGoneAt", now) > _FORGET_XID_SECONDS:
            del state["xid"], state["xidGoneAt"]
        return
    state.pop("xidGoneAt", None)
    if xid == 0:
        findings.cleared.add((device.index, "XID"))
        state.pop("xid", None)
    else:
        if xid != state.get("xid"):
            message = f"GPU {device.index} reported XID {xid}"
            if xid in HARDWARE_XIDS:
                findings.faults[subject(device.index, "XID")] = f"{message}: {HARDWARE_XIDS[xid]}."
            else:
                findings.notices.append(f"{message}, which does not take the node out of service.")
        state["xid"] = xid


def _check_counters(device: Device, state: Json, findings: Findings) -> None:
    counters = (
        ("ECC", "uncorrectable ECC errors", device.uncorrectable_ecc),
        ("remapped rows", "rows remapped for uncorrectable errors", device.uncorrectable_rows),
    )
    for check, what, count in counters:
        if count is None:
            continue
        before = state.get(check, count)
        if count > before:
            message = f"GPU {device.index}'s {what} rose from {before} to {count}."
            findings.faults[subject(device.index, check)] = message
        elif count == 0 < before:  # the GPU was reset
            findings.cleared.add((device.index, check))
        state[check] = count


def _check_flags(device: Device, findings: Findings) -> None:
    unhealthy = None if device.healthy is None else not device.healthy
    remap_failed = device.row_remap_failure
    flags = (
        ("row remapping", "failed to remap a memory row and needs service", remap_failed),
        ("health", "is unhealthy, by AMD's exporter", unhealthy),
    )
    for check, what, broken in flags:
        if broken:
            findings.faults[subject(device.index, check)] = f"GPU {device.index} {what}."
        elif broken is not None:
            findings.cleared.add((device.index, check))
