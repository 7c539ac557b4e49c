"""What observe mode's saving rests on. Part of the stored format: see state.py.

Only time with a pass and a usable signal is compared. Without a signal the shadow pool stands
still while the real one follows its load, and the difference would pass for a saving.
"""

from collections.abc import Sequence
from typing import Self

from fleetwarden.model.base import Value
from fleetwarden.model.series import Moment
from fleetwarden.model.units import HOUR

VERDICT_AFTER = HOUR


def is_compared(moment: Moment) -> bool:
    return moment.would_run is not None and moment.demand is not None


def is_enough(hours: float, left_out_hours: float) -> bool:
    """For a verdict: an hour, and half of the time observed."""
    return round(hours, 4) >= max(VERDICT_AFTER / HOUR, round(left_out_hours, 4))


class Estimate(Value):
    hours: float = 0
    """The time compared."""
    left_out_hours: float = 0
    """Time in observe mode with no usable signal, no pass, no read or no price."""
    saturated_hours: float = 0
    """Time compared in which a metric was at its ceiling, and so hid demand."""
    demand: float = 0
    """In instance-hours at the target."""
    above_target: float | None = None
    would_be_above_target: float | None = None
    """The shares of that demand which the real pool, and ours, could not carry at the target."""
    enough: bool = False
    """Whether a verdict may be drawn from it."""

    @classmethod
    def total(cls, parts: Sequence[Self]) -> Self:
        hours, left_out = sum(p.hours for p in parts), sum(p.left_out_hours for p in parts)
        demand = sum(each.demand for each in parts)
        theirs = sum(each.demand * (each.above_target or 0) for each in parts)
        ours = sum(each.demand * (each.would_be_above_target or 0) for each in parts)
        return cls(
            hours=hours,
            left_out_hours=left_out,
            saturated_hours=sum(each.saturated_hours for each in parts),
            demand=demand,
            above_target=theirs / demand if demand else None,
            would_be_above_target=ours / demand if demand else None,
            enough=is_enough(hours, left_out),
        )

    def rounded(self) -> Self:
        return self.but(**{name: round(each, 6) for name, each in self if isinstance(each, float)})
