"""What the allocator is told about a market, and its own view of one during a step."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from fleetwarden.model.allocation import MarketRecord

UNLIMITED = 1_000_000_000
EPSILON = 1e-9
"""Weights may be fractions, whose sums are not exact."""


@dataclass(frozen=True, slots=True)
class Market:
    """One scale set: a size, a priority and usually a zone."""

    price: float
    """Of one VM for an hour."""
    spot: bool = False
    weight: float = 1
    """How much work one VM does."""
    label: str | None = None
    """What reasons call it, such as "zone 2". By default, its name."""

    def __post_init__(self) -> None:
        if not (isinstance(self.price, int | float) and 0 <= self.price < math.inf):
            raise ValueError(f"price is a number from 0 up, not {self.price!r}")
        if not (isinstance(self.weight, int | float) and 0 < self.weight < math.inf):
            raise ValueError(f"weight is a number above 0, not {self.weight!r}")


@dataclass(frozen=True, slots=True)
class Holding:
    """What a market holds now, in VMs."""

    size: int
    """Serving or on their way to it. Not those evicted, or already being removed."""
    serving: int
    evicted: int = 0
    """Since the last step."""
    refused: bool = False
    """A launch was refused or failed since the last step."""
    least: int = 0
    most: int | None = None
    """Hard bounds on the count that the step returns."""

    def __post_init__(self) -> None:
        for name in "size", "serving", "evicted", "least":
            count = getattr(self, name)
            if not (isinstance(count, int) and count >= 0):
                raise ValueError(f"{name} is a whole number of VMs from 0 up, not {count!r}")
        if self.serving > self.size:
            raise ValueError(f"serving ({self.serving}) cannot be above size ({self.size})")
        if not (self.most is None or (isinstance(self.most, int) and self.most >= self.least)):
            raise ValueError(f"most is a whole number from least ({self.least}), not {self.most!r}")


class Need(NamedTuple):
    """All in weights."""

    wanted: float
    demand: float
    regular: float
    maximum: float
    most_with_spare: float


class Member:
    """A market, with what is known and decided about it in the present step."""

    def __init__(self, name: str, market: Market, record: MarketRecord) -> None:
        self.name, self.label, self.record = name, market.label or name, record
        self.spot, self.weight = market.spot, market.weight
        self.price = float(f"{market.price / market.weight:.9g}")
        """For one weight. Rounded, so that 0.3 for three equals 0.1 for one."""
        self.held = Holding(0, 0)
        self.most = UNLIMITED
        """The caller's bound."""
        self.limit = UNLIMITED
        """The most VMs that we can count on having here."""
        self.risk = 0.0
        """The share of the time for which it is expected to be lost and not yet replaced."""
        self.target = 0
        self.on_trial = self.is_last_resort = False
        self.asked = 0


Counts = dict[Member, int]


def weigh(counts: Counts) -> float:
    return sum([member.weight * count for member, count in counts.items()])


def vms_to_cover(amount: float, weight: float) -> int:
    return math.ceil(amount / weight - EPSILON)


def vms_within(amount: float, weight: float) -> int:
    return UNLIMITED if amount == math.inf else math.floor(amount / weight + EPSILON)
