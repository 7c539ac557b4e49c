"""Keeps pools of Azure VMs the right size and healthy, and says why."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fleetwarden.allocator import Allocator, Holding, Market
    from fleetwarden.decide.sizing.autoscaler import Autoscaler

__all__ = ["Allocator", "Autoscaler", "Holding", "Market"]


def __getattr__(name: str) -> object:
    # On first use, so that the agent and the simulator load none of the engine.
    if name == "Autoscaler":
        from fleetwarden.decide.sizing.autoscaler import Autoscaler

        return Autoscaler
    if name in __all__:
        from fleetwarden import allocator

        return getattr(allocator, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
