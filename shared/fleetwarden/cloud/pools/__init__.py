"""One driver for each kind of pool. Every method raises CloudError when Azure fails it."""

from typing import Protocol

from fleetwarden.cloud.access import Azure
from fleetwarden.cloud.owners import AutoscaleSettings
from fleetwarden.cloud.pools.scale_set import ScaleSetDriver
from fleetwarden.model.action import Grow, Remove, Repair
from fleetwarden.model.policy import Policy
from fleetwarden.model.snapshot import Progress, Snapshot


class Driver(Protocol):
    async def observe(self) -> Snapshot: ...

    async def inspect(self, snapshot: Snapshot, ids: tuple[str, ...]) -> Snapshot:
        """Fills in what is too costly to read on every pass, before these instances are touched."""

    async def grow(self, action: Grow) -> str | None:
        """Starts the operation, and returns the URL to poll if there is one."""

    async def remove(self, action: Remove) -> str | None: ...

    async def repair(self, action: Repair) -> str | None: ...

    async def acknowledge(self, event_id: str) -> None: ...

    async def poll(self, url: str) -> Progress: ...


def driver_for(policy: Policy, azure: Azure, autoscale: AutoscaleSettings) -> Driver:
    return ScaleSetDriver(policy, azure, autoscale)
