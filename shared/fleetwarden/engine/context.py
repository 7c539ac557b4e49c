"""What every part of the engine works with."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from fleetwarden.cloud.access import Azure
from fleetwarden.model.state import Order
from fleetwarden.store.documents import Store

Clock = Callable[[], datetime]


@dataclass(frozen=True)
class Context:
    store: Store
    azure: Azure
    clock: Clock
    acts: bool
    """False for a plan."""

    async def catch_up(self) -> Order | None:
        """Learns what other workers were told to wait for, and returns any fleet-wide pause."""
        fleet = await self.store.fleet.read()
        self.azure.embargoes.learn(fleet.embargoes)
        return fleet.orders.pause
