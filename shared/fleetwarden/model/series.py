"""A pool's figures over time. Part of the stored format: see state.py."""

from datetime import UTC, datetime
from typing import NamedTuple

from fleetwarden.model.base import Value

LONGEST_GAP_FILLED = 2
"""Minutes. A pass that runs a little late should not count as a gap."""


class Moment(NamedTuple):
    """What one pass found. None is unknown. Stored as a bare list, so fields go only at the end."""

    minute: int
    """Counted from 1970."""
    size: int | None = None
    serving: int | None = None
    would_run: int | None = None
    would_serve: int | None = None
    """Both in observe mode only."""
    demand: float | None = None
    """In instances at their target, as it was `demand_age` minutes earlier."""
    demand_age: int = 0
    forecast: float | None = None
    """The demand expected `forecast_lead` minutes later."""
    forecast_lead: int = 0
    pegged: bool = False
    """A metric was at its ceiling, so that demand was higher than it shows."""


class SeriesChunk(Value):
    moments: tuple[Moment, ...]


def minute_of(time: datetime) -> int:
    return int(time.timestamp() // 60)


def time_of(minute: int) -> datetime:
    return datetime.fromtimestamp(60 * minute, UTC)
