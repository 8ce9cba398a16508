"""A run's events, as a report lists and marks them."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from railloop.tools.common.text import printable

SAFE_STOP, HAND_OVER, ORDERS, WARNINGS = "safety stop", "hand-over", "orders", "warnings"
FAULTS = "scripted faults"
_LANES = {"safe_stop": SAFE_STOP, "fallback": HAND_OVER, "order": ORDERS, "scripted_fault": FAULTS}
_MAX_CHARS = 240
_UNTOLD = ("time_s", "event", "level", "rule", "adhesion")


class ReportEvent(NamedTuple):
    """One line of a report's event table."""

    time_s: float
    what: str
    detail: str
    lane: str  # of the timeline; none if empty


def shortened(text: str, max_chars: int = _MAX_CHARS) -> str:
    text = printable(text[: max_chars + 1])
    return text if len(text) <= max_chars else f"{text[: max_chars - 1]}…"


def is_routine(event: Mapping[str, Any]) -> bool:
    """Tell whether an event is a change of state or an automatic order, which a report omits."""
    if event["event"] == "order":
        return not event["refused"] and (event["kind"] == "renew" or event["source"] == "simulation")
    return bool(event["event"] == "state")


def lane_of(event: Mapping[str, Any]) -> str:
    if event["event"] in ("override", "adhesion"):
        return f"{event['event']}: {event.get('rule') or event['adhesion']}"
    return _LANES.get(event["event"], WARNINGS if event["level"] in ("warning", "error") else "")


def report_event(event: Mapping[str, Any]) -> ReportEvent:
    kind, lane = event["event"], lane_of(event)
    if kind == "order":
        asked = f"{event['kind']} {_spelt(event['value'] or event['label'])}".strip()
        refusal = f"; refused: {event['refused']}" if event["refused"] else ""
        what, detail = f"order: {asked}", f"from {event['source']}{refusal}"
    else:
        name = lane if lane in (SAFE_STOP, HAND_OVER) else kind.replace("_", " ")
        what = ": ".join(filter(None, (name, event.get("rule"), event.get("adhesion"))))
        rest = (f"{key} {_spelt(value)}" for key, value in event.items() if key not in _UNTOLD)
        detail = event.get("detail") or "; ".join(rest)
    return ReportEvent(event["time_s"], shortened(what, 80), shortened(str(detail)), lane)


def _spelt(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_spelt, value)) or "none"
    return f"{value:.4g}" if isinstance(value, float) else "none" if value is None else str(value)


class EventList:
    """A run's events. It keeps the first few of each kind, so that a frequent kind hides no other."""

    def __init__(self, max_of_kind: int) -> None:
        self._max_of_kind = max_of_kind
        self._counts: Counter[tuple[Any, ...]] = Counter()
        self._kept: list[tuple[int, ReportEvent]] = []

    def add(self, event: Mapping[str, Any]) -> None:
        self._counts[kind := (event["event"], event.get("rule"), event.get("kind"))] += 1
        if (rank := self._counts[kind]) <= self._max_of_kind:
            self._kept.append((rank, report_event(event)))

    def finish(self) -> tuple[list[ReportEvent], int]:
        """Return the kept events in order of time, and the number left out."""
        kept = sorted(self._kept, key=lambda each: (each[1].lane != SAFE_STOP, each[0]))[: self._max_of_kind]
        return sorted((each for _, each in kept), key=lambda each: each.time_s), self._counts.total() - len(
            kept
        )
