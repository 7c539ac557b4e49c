"""Spreads one service's size over Spot and regular scale sets. No I/O, clock or randomness.

Each step goes through the modules in this order:

    availability   which markets may grow, which are avoided, and which get a trial VM
    risk           how likely each Spot market is to be lost, and how much budget is left
    hedge          how much spare to hold, and the most to put in each Spot market
    buying         the cheapest whole VMs that do that: the target
    moving         how far to go towards the target now, new before old
    reasons        why, when someone asks
"""

from fleetwarden.allocator.allocator import Allocator
from fleetwarden.allocator.market import Holding, Market

__all__ = ["Allocator", "Holding", "Market"]
