"""The messages that we send: replies, batches, and rejected or requeued messages."""

import logging
import re
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING

from fleetwarden.model.base import BusError
from fleetwarden.model.batch import STALE_AFTER, Batch
from fleetwarden.model.envelope import Envelope
from fleetwarden.model.policy import Fleet
from fleetwarden.model.report import RequestReport
from fleetwarden.model.request import QUEUE_NAME
from fleetwarden.model.settings import Settings
from fleetwarden.model.units import MINUTE, SECOND

if TYPE_CHECKING:
    from fleetwarden.cloud.bus import Bus, Handler

SHORTEST_DELAY = 30 * SECOND
LONGEST_DELAY = 5 * MINUTE

log = logging.getLogger(__name__)


class Queues:
    """With no bus, as for a request on the command line, nothing is sent."""

    def __init__(self, bus: "Bus | None", settings: Settings) -> None:
        self._bus = bus
        self.requests, self.events = settings.requests_queue, settings.events_queue
        self.event_grid = settings.event_grid_queue
        self._rejected = settings.rejected_queue
        self.batches = settings.batches_queue if bus else None
        self._fan_out_above = int(settings.fan_out_above)

    def fans_out(self, fleet: Fleet) -> bool:
        return self.batches is not None and len(fleet.pools) > self._fan_out_above

    async def send_batches(self, batches: Sequence[Batch]) -> None:
        if self._bus and self.batches:
            bodies = (batch.model_dump_json().encode() for batch in batches)
            await self._bus.send(self.batches, *bodies, lifetime=STALE_AFTER)
            log.info("the pass was handed out in %d batches", len(batches))

    async def consume(self, queue: str, handle: "Handler") -> None:
        if self._bus:
            await self._bus.consume(queue, handle)

    async def send_to_rejected(self, envelope: Envelope, report: RequestReport) -> None:
        if self._bus:
            await self._bus.send(
                self._rejected,
                envelope.body,
                properties={"reason": report.detail[:1000]},
                correlation_id=report.id,
            )

    async def requeue(self, envelope: Envelope, queue: str, now: datetime) -> None:
        """Schedules a copy. An abandoned message would return at once, and be dead-lettered."""
        if self._bus is None:
            raise BusError("there is no queue to put the request back on")
        delay = max(SHORTEST_DELAY, min(LONGEST_DELAY, now - (envelope.enqueued or now)))
        await self._bus.send(
            queue,
            envelope.body,
            properties=envelope.origin(),
            reply_to=envelope.reply_to,
            not_before=now + delay,
        )

    async def reply(self, queue: str | None, report: RequestReport) -> None:
        """A reply that cannot be sent does not undo its request."""
        if not (queue and self._bus):
            return
        ours = self.requests, self.events, self.event_grid, self.batches
        inboxes = (each.lower() for each in ours if each)
        if queue.lower() in inboxes or not re.fullmatch(QUEUE_NAME, queue):
            log.error("request %s gets no reply: %r cannot take one", report.id, queue[:300])
            return
        try:
            await self._bus.send(queue, report.model_dump_json().encode(), correlation_id=report.id)
        except BusError as error:
            log.error("request %s gets no reply: %s", report.id, error)
