"""Reads signals. One that cannot be read is a reading with a problem, never an error."""

import asyncio
from collections.abc import Iterable
from datetime import datetime

from fleetwarden.cloud.access import Azure
from fleetwarden.cloud.errors import CloudError
from fleetwarden.cloud.signals.logs import read_query
from fleetwarden.cloud.signals.metrics import Metrics
from fleetwarden.cloud.signals.queues import read_depth
from fleetwarden.model.failure import Cause
from fleetwarden.model.policy import Policy
from fleetwarden.model.resource import ResourceId
from fleetwarden.model.signal import MetricSignal, Point, QueueSignal, Reading, Signal


class SignalReader:
    """For one moment. `regions` lists the pools whose metrics may be read in batches."""

    def __init__(self, azure: Azure, now: datetime, regions: Iterable[tuple[Policy, str]]) -> None:
        self._azure, self._now = azure, now
        self._metrics = Metrics(azure, now, regions)

    async def read(self, policy: Policy) -> tuple[Reading, ...]:
        reads = (self._read(signal, policy.resource) for signal in policy.signals)
        return tuple(await asyncio.gather(*reads))

    async def _read(self, signal: Signal, pool: ResourceId) -> Reading:
        try:
            if isinstance(signal, MetricSignal):
                return await self._metrics.read(signal, pool)
            if isinstance(signal, QueueSignal):
                return Reading((Point(self._now, await read_depth(self._azure, signal.queue)),))
            return await read_query(self._azure, signal, self._now)
        except CloudError as error:
            lasting = error.failure.cause in (Cause.DENIED, Cause.NOT_FOUND, Cause.REFUSED)
            return Reading(problem=f"cannot be read: {error}", lasting=lasting)
