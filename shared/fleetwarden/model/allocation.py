"""What the allocator has learned of its markets. Part of the stored format: see state.py."""

from dataclasses import dataclass


@dataclass
class MarketMemory:
    pass
