"""What a trigger or a command can ask for."""

import asyncio
import logging
import time
from dataclasses import replace
from datetime import datetime
from functools import partial

from fleetwarden.config.event_body import NotForUs, looks_like_an_event
from fleetwarden.config.request_body import BadRequest
from fleetwarden.engine.context import Context
from fleetwarden.engine.fleet_source import FleetSource
from fleetwarden.engine.left_drains import call_off_left_drains
from fleetwarden.engine.messages.coalesce import Coalescer, Reports
from fleetwarden.engine.messages.flood import FloodLimits
from fleetwarden.engine.messages.intake import pool_of, reject, store_message
from fleetwarden.engine.messages.outbox import Queues
from fleetwarden.engine.messages.parse import (
    Message,
    decode_batch,
    decode_event,
    decode_event_grid,
    decode_request,
)
from fleetwarden.engine.retention import prune
from fleetwarden.engine.scheduler import BatchWorker, reconcile_pools, why_postponed
from fleetwarden.engine.telemetry import Telemetry
from fleetwarden.model.base import BusError, ConfigError
from fleetwarden.model.batch import in_batches
from fleetwarden.model.envelope import Envelope
from fleetwarden.model.heartbeat import Heartbeat
from fleetwarden.model.policy import Fleet, Policy
from fleetwarden.model.report import FleetReport, PoolReport, RequestReport
from fleetwarden.model.request import Resume, Verdict
from fleetwarden.model.units import DAY
from fleetwarden.store.backend import StoreError

REQUEUE_AT_MOST = DAY
NEXT_READ_SECONDS = 6
"""How long until Azure allows a scale set's instances to be listed again."""

log = logging.getLogger(__name__)


class Engine:
    def __init__(
        self, context: Context, source: FleetSource, queues: Queues, telemetry: Telemetry
    ) -> None:
        self.context, self.source, self.queues, self.telemetry = context, source, queues, telemetry
        self._coalescer, self._batches = Coalescer(), BatchWorker(context, source, telemetry)
        self._flood_limits = FloodLimits()

    async def tick(self) -> None:
        """The timer's work: runs a pass or, for a large fleet, queues it as batches."""
        started, stopwatch = self.context.clock(), time.monotonic()
        fleet = await self.source.current()
        if self.queues.fans_out(fleet):
            try:
                await self.queues.send_batches(in_batches(fleet.pools, self.context.clock()))
            except BusError as error:
                log.error("the timer makes the whole pass itself: %s", error)
            else:
                left = await call_off_left_drains(self.context, fleet, (), former=True)
                if left.reports:
                    await self.telemetry.publish(left.added_to(fleet), left.reports)
                await self._prune_journal(fleet)
                return
        await self._run_pass(fleet, None, started, stopwatch)

    async def run_pass(self, envelope: Envelope | None = None) -> FleetReport:
        """Reconciles every pool, after storing the message in `envelope` if there is one."""
        started, stopwatch = self.context.clock(), time.monotonic()
        return await self._run_pass(await self.source.current(), envelope, started, stopwatch)

    async def _run_pass(
        self, fleet: Fleet, envelope: Envelope | None, started: datetime, stopwatch: float
    ) -> FleetReport:
        decode = decode_event if envelope and looks_like_an_event(envelope.body) else decode_request
        message = decode(envelope, started) if envelope else None
        report = await store_message(self.context, message, fleet) if message else None
        left = await call_off_left_drains(self.context, fleet, fleet.pools, former=True)
        pools = await reconcile_pools(self.context, fleet.pools, fleet, notes=left.notes)
        pools |= left.reports
        await self.telemetry.publish(left.added_to(fleet), pools)
        if envelope and message and report:
            concerned = [pools[name] for name in _pools_to_reconcile(report, fleet)]
            report = await self._reply(envelope, message, report, concerned)
        await self._prune_journal(fleet)
        self.telemetry.log_heartbeat(pools, time.monotonic() - stopwatch)
        if self.context.acts:
            await self.context.prices.refresh()
        return FleetReport(at=started, pools=pools, message=report)

    async def handle(self, envelope: Envelope) -> RequestReport | None:
        """Acts on a request at once. None if it was put back on the queue for later."""
        message = decode_request(envelope, self.context.clock())
        return await self._process(envelope, message, self.queues.requests)

    async def handle_event(self, envelope: Envelope) -> RequestReport | None:
        """The same for the events queue. VMs can send to it, so it accepts no requests."""
        message = replace(decode_event(envelope, self.context.clock()), limits=self._flood_limits)
        return await self._process(envelope, message, self.queues.events)

    async def handle_event_grid(self, envelope: Envelope) -> RequestReport | None:
        """The same for Event Grid's own queue. No VM can send to it, so its events are trusted."""
        message = decode_event_grid(envelope, self.context.clock())
        return await self._process(envelope, message, self.queues.event_grid or self.queues.events)

    async def handle_batch(self, envelope: Envelope) -> None:
        batch = decode_batch(envelope, self.context.clock())
        if isinstance(batch, Message):
            await self._process(envelope, batch, self.queues.requests)
        else:
            await self._batches.handle(batch)

    async def _process(
        self, envelope: Envelope, message: Message, queue: str
    ) -> RequestReport | None:
        if isinstance(message.content, BadRequest):
            report = await reject(self.context, message, message.content)
            return await self._reply(envelope, message, report, [])
        try:
            fleet = await self.source.current(recheck=False)
            if isinstance(message.content, Heartbeat):
                return await store_message(self.context, message, fleet)
            report, pools = await self._act_on(message, fleet)
        except (ConfigError, StoreError) as error:
            if isinstance(message.content, Heartbeat):  # The agent will send another.
                return await reject(self.context, message, NotForUs(str(error)))
            now = self.context.clock()
            if now - (envelope.enqueued or now) < REQUEUE_AT_MOST:
                log.warning("message %s is put off: %s", message.id, error)
                await self.queues.requeue(envelope, queue, now)
                return None
            problem = BadRequest(f"put off for a day: {error}")
            report, pools = await reject(self.context, message, problem), {}
        return await self._reply(envelope, message, report, list(pools.values()))

    async def _act_on(self, message: Message, fleet: Fleet) -> tuple[RequestReport, Reports]:
        pool = pool_of(message, fleet)
        report = await self._coalescer.store(
            pool, partial(store_message, self.context, message, fleet)
        )
        pools = _pools_to_reconcile(report, fleet)
        if not pools or (pool is None and self.queues.fans_out(fleet)):
            return report, {}  # A large fleet waits for the next tick.

        limits, clock = message.limits, self.context.clock
        if limits and not limits.reconciles.has_room(pool, clock()):
            return report, {}  # It is stored, so the next pass acts on it.

        async def reconcile() -> Reports:
            if limits:  # Only here, as the messages that share a reconcile cost one between them.
                limits.reconciles.take(pool, clock())
            reports = await reconcile_pools(self.context, pools, fleet)
            await self.telemetry.publish(fleet, reports)
            return reports

        reports = await self._coalescer.reconcile(pool, reconcile)
        # An event may fall due before the next tick, so a throttled pool gets one more try.
        if report.event and any(map(why_postponed, reports.values())):
            await asyncio.sleep(NEXT_READ_SECONDS)
            reports = await self._coalescer.reconcile(pool, reconcile, after=reports)
        return report, reports

    async def _reply(
        self, envelope: Envelope, message: Message, report: RequestReport, pools: list[PoolReport]
    ) -> RequestReport:
        report = report.but(pools=tuple(pools))
        # A full rejected queue would refuse the next bad request, which is then dead-lettered.
        if report.status is Verdict.REJECTED and (
            not message.limits or message.limits.rejected_copies.take(report.pool, report.at)
        ):
            await self.queues.send_to_rejected(envelope, report)
        await self.queues.reply(message.reply_to, report)
        return report

    async def _prune_journal(self, fleet: Fleet) -> None:
        try:
            await prune(self.context.store, fleet.journal_retention, self.context.clock())
        except StoreError as error:
            log.warning("old journal entries were not removed: %s", error)


def _pools_to_reconcile(report: RequestReport, fleet: Fleet) -> dict[str, Policy]:
    # A duplicate may follow a crash that came before the first delivery was acted on.
    if report.status not in (Verdict.ACCEPTED, Verdict.DUPLICATE):
        return {}
    if report.pool:
        return {report.pool: fleet.pools[report.pool]}
    return fleet.pools if isinstance(report.request, Resume) else {}
