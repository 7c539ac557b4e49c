"""What was read for a signal."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple, Self

from fleetwarden.model.units import MINUTE

SETTLING = 3 * MINUTE
"""Azure Monitor revises points for this long. Until then they can raise demand, never lower it."""


@dataclass(frozen=True, slots=True)
class Point:
    start: datetime
    value: float
    samples: float | None = None
    instances: int | None = None
    """Set if the value is that of the working instances alone: how many they were."""


class Sample(NamedTuple):
    value: float
    instances: int
    """How many stood behind it: 1 for a total."""


Samples = dict[datetime, Sample]
"""By minute."""


@dataclass(frozen=True, slots=True)
class Reading:
    """A signal's recent points, oldest first. A minute with no value has no point."""

    points: tuple[Point, ...] = ()
    grain: timedelta = timedelta()
    """Zero for a value read live, which nothing will revise."""
    problem: str | None = None
    """Why the points are missing, or only a lower bound."""
    lasting: bool = False
    """The problem will not pass by itself."""
    by_instance: Mapping[str, tuple[Point, ...]] | None = None
    """By `Instance.uid`, or by its own name for a series that matches no listed instance.

    None: not read, or not readable.
    """

    def aged(self, read: datetime, now: datetime) -> Self:
        """Without the points that were unsettled when read, and would now pass for settled."""
        settles = self.grain + SETTLING
        kept = (each for each in self.points if not read < each.start + settles <= now)
        return replace(self, points=tuple(kept)) if self.grain else self
