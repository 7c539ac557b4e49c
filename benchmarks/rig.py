"""The real engine, on a simulated Azure and its clock."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import datetime
from pathlib import Path

from fleetwarden.engine import Engine, open_engine
from fleetwarden.model.settings import Settings
from fleetwarden.sim import SimulatedAzure, serve

SETS = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/virtualMachineScaleSets"


@asynccontextmanager
async def engine_on(
    azure: SimulatedAzure, fleet: str, folder: Path, clock: Callable[[], datetime] | None = None
) -> AsyncIterator[Engine]:
    """`folder` gets fleet.yaml and state/."""
    config = folder / "fleet.yaml"
    await asyncio.to_thread(config.write_text, fleet)
    async with serve(azure) as endpoint:
        settings = Settings(str(config), str(folder / "state"), endpoint=endpoint)
        async with open_engine(settings, clock=clock or (lambda: azure.now)) as engine:
            yield engine
