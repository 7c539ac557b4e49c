"""Prices, and what a pool has cost. Part of the stored format: see state.py."""

from dataclasses import dataclass

from fleetwarden.model.base import Value


@dataclass(frozen=True, slots=True)
class VmSize:
    name: str
    windows: bool = False


class Price(Value):
    hourly: float
    """Of one of the pool's VMs, at the pool's priority."""
    currency: str = "USD"


class Spending(Value):
    """The running totals."""


class Cost(Value):
    """What a report shows."""
