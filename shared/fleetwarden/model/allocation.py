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
    refusals: int = 0
    """How many since its last eviction or good launch."""
    kept: int = 0
    """The VMs left from before it failed. Only one beyond these shows that it has room again."""


@dataclass
class MarketMemory:
    at: Time | None = None
    """The last step."""
    markets: dict[str, MarketRecord] = field(default_factory=dict)

    def copy(self) -> Self:
        return replace(self, markets={name: replace(each) for name, each in self.markets.items()})
