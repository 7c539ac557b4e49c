"""Brings a stored value's times back, after the clock that wrote them has gone back.

Every time in the value is found by walking it, so a new field needs nothing here. Times in the
past stay. The rest move back by as much as the clock did, and keep their order. `_exceptions` lists
those that did not come from our clock.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any, TypeVar

from fleetwarden.model.allocation import MarketMemory, MarketRecord
from fleetwarden.model.base import Value
from fleetwarden.model.event import EventStatus, VmEvent
from fleetwarden.model.forecast import Forecast
from fleetwarden.model.heartbeat import Heartbeats
from fleetwarden.model.instance_state import Notice
from fleetwarden.model.notification import NotifierState
from fleetwarden.model.series import Moment, minute_of, time_of
from fleetwarden.model.state import FleetState, Override, PoolState, RepairOverride, SizeOverride
from fleetwarden.model.units import MINUTE, floor_time

V = TypeVar("V", bound=Value)


def rewind(value: V, saved_at: datetime, now: datetime) -> V:
    """As if it had been saved one pass ago."""
    rewound: V = _Rewind(value, saved_at, now).of(value)
    return rewound


def guess_saved_at(value: Value) -> datetime | None:
    """For a document from before format 4, which does not say."""
    match value:
        case PoolState(last=last) if last:
            return last.at
        case FleetState():
            return value.pruned
        case Heartbeats():
            return max(value.heard.values(), default=None)
        case NotifierState(held_until=held) if held:
            return held - 5 * MINUTE  # The longest that the outbox is held for.
    return None


class _Rewind:
    def __init__(self, value: Value, saved_at: datetime, now: datetime) -> None:
        self._now, self._jump = now, saved_at - now
        self._newest_past = max((time for time in _times(value) if time <= now), default=None)

    def of(self, value: Any) -> Any:
        match value:
            case datetime():
                return self._time(value)
            case Moment():
                return value._replace(minute=self._minute(value.minute))
            case Forecast() if value.minute > minute_of(self._now):
                return replace(value, minute=self._minute(value.minute), guesses={})
            case MarketMemory() | MarketRecord():
                return replace(value, **self.of(vars(value)))
            case Value():
                moved = {name: self.of(each) for name, each in value if each is not None}
                return value.but(**moved | self._exceptions(value))
            case dict():
                return {self.of(key): self.of(each) for key, each in value.items()}
            case tuple() if hasattr(value, "_make"):
                return value._make(map(self.of, value))
            case tuple() | list() | set() | frozenset():
                return type(value)(map(self.of, value))
        return value

    def _exceptions(self, value: Value) -> dict[str, object]:
        """The fields whose times may rightly be in the future."""
        match value:
            case VmEvent():
                return dict(value)
            case Notice(event=VmEvent(status=EventStatus.SCHEDULED, not_before=datetime())):
                return {"until": value.until}
            case SizeOverride() | RepairOverride() if value.since > self._now:
                return {}  # The wrong clock dated it.
            case Override():
                # The clock may be wrong now rather than then, and a pause must never end early.
                return {"until": value.until}
            case FleetState():
                return {"retry_after": self._retry_after(value)}
        return {}

    def _time(self, time: datetime) -> datetime:
        if time <= self._now:
            return time
        moved = time - self._jump - MINUTE
        if time == floor_time(time):  # It may stand for its minute.
            moved = floor_time(moved)
        return max(moved, self._newest_past or moved)

    def _minute(self, minute: int) -> int:
        return minute_of(self._time(time_of(minute)))

    def _retry_after(self, fleet: FleetState) -> dict[str, datetime]:
        """One from before the jump is real. Any other keeps what it had left to run."""
        real = {scope for scope, since in fleet.retry_after_since.items() if since <= self._now}
        return {
            scope: until if scope in real else until - self._jump
            for scope, until in fleet.retry_after.items()
        }


def _times(value: object) -> Iterator[datetime]:
    if isinstance(value, datetime):
        yield value
    elif isinstance(value, Value | dict | tuple | list | set | frozenset):
        for each in value.items() if isinstance(value, dict) else value:
            yield from _times(each)
