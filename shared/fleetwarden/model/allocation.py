"""What the allocator has learned of its markets. Part of the stored format: see state.py.

A backtest takes 43,200 steps for each month, so these change in place. Whoever does not own one
works on a `copy`.
"""

from dataclasses import dataclass, field, replace
from typing import Self

from fleetwarden.model.units import Time


@dataclass
class MarketRecord:
    failed_at: Time | None = None
    """Its last eviction or refusal, until a VM launched since then serves."""
    refused: bool = False
    """Which of the two that was."""
    kept: int = 0
    """The VMs left from before it failed. Only one beyond these shows that it has room again."""
    evicted_at: Time | None = None
    age: float = 0
    """For how many minutes it has been up."""
    losses: float = 0
    """How often it was lost. Losing a tenth of its VMs counts as a tenth."""
    exposure: float = 0
    """The hours for which it was held, weighted by the risk at its age then."""


@dataclass
class MarketMemory:
    """The tallies here and in the records fade over about a day."""

    at: Time | None = None
    """The last step."""
    markets: dict[str, MarketRecord] = field(default_factory=dict)
    assumed_losses: float = 1
    """Stands in for experience at the start, and fades as real losses do."""
    pairs: float = 0
    pairs_lost: float = 0
    """The other markets held at each loss, and those of them lost within one boot of it."""
    demand: float = 0
    """The mean, in weights."""
    minutes: float = 0
    """How many that mean covers."""
    balance: float = 0
    """The budget not spent, in minutes of mean demand. Below zero, it is overspent."""

    def copy(self) -> Self:
        return replace(self, markets={name: replace(each) for name, each in self.markets.items()})
