"""What every part of the engine works with."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from fleetwarden.cloud.access import Azure
from fleetwarden.cloud.network import Network
from fleetwarden.engine.agents import AgentWatch
from fleetwarden.engine.prices import Prices
from fleetwarden.model.state import Overrides
from fleetwarden.store.documents import Store

Clock = Callable[[], datetime]


@dataclass(frozen=True)
class Context:
    store: Store
    azure: Azure
    network: Network
    clock: Clock
    agents: AgentWatch
    prices: Prices
    acts: bool
    """False for `plan` and other commands that must change nothing."""
    keeps_keys: bool = False
    """Whether the store holds a copy of fleet.yaml, and so any key in a hook's URL."""

    async def sync_fleet(self) -> Overrides:
        """Loads other workers' Retry-After deadlines, and returns the fleet-wide pauses."""
        fleet, _ = await self.store.fleet.load()
        self.azure.retry_after.check_clock(self.clock())
        self.azure.retry_after.learn(fleet.retry_after)
        overrides = fleet.overrides
        return Overrides(
            pause=overrides.pause,
            repair_pause=overrides.repair_pause,
            named=overrides.named,
            lost=overrides.lost,
        )
