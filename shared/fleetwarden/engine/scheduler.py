"""Runs a pass over many pools. One pool's failure never affects another.

Azure's rate limits and metric batches are per subscription. So subscriptions run in parallel, and
each reads its pools a group at a time, most urgent first. Pools that the limits leave no room for
are postponed to a later pass.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import zip_longest

from fleetwarden.cloud.shared_reads import SharedReads
from fleetwarden.cloud.signals import SignalBatch
from fleetwarden.cloud.signals.metrics import BATCH_SIZE
from fleetwarden.cloud.throttling.pacer import Paced
from fleetwarden.cloud.throttling.priority import Priority, priority
from fleetwarden.decide.sizing.boot_time import boot_time
from fleetwarden.decide.sizing.schedules import in_force
from fleetwarden.engine.context import Context
from fleetwarden.engine.fleet_source import FleetSource
from fleetwarden.engine.left_drains import call_off_left_drains
from fleetwarden.engine.observe import Observer
from fleetwarden.engine.reconcile import Reconciler
from fleetwarden.engine.report import Notes
from fleetwarden.engine.telemetry import Telemetry
from fleetwarden.engine.warm_start import WarmStarts
from fleetwarden.model.base import ConfigError, FleetwardenError, one_line
from fleetwarden.model.batch import STALE_AFTER, Batch
from fleetwarden.model.policy import Fleet, Policy
from fleetwarden.model.reason import Reason
from fleetwarden.model.report import PoolReport
from fleetwarden.model.snapshot import Phase
from fleetwarden.model.state import Overrides, PoolState
from fleetwarden.model.units import MINUTE, SECOND, show_time
from fleetwarden.store.backend import StoreError

POOLS_AT_ONCE = 200
"""Bounds memory and connections."""
SYNC_EVERY = 5 * SECOND
BATCH_WAIT_SECONDS = 10
"""A pool that takes longer to read misses its group's batch, and reads its metrics alone."""

OVERDUE_AFTER = 4 * MINUTE
"""A quiet pool that has gone unread for this long becomes urgent."""
ALERT_AFTER = 15 * MINUTE

_NEVER = datetime.min.replace(tzinfo=UTC)
_AT_REST = {Phase.SERVING, Phase.DEALLOCATED}

log = logging.getLogger(__name__)


@dataclass
class QueuedPool:
    pool: Reconciler
    state: PoolState
    version: str | None
    priority: Priority

    @property
    def last_read(self) -> datetime:
        return self.state.last.at if self.state.last else _NEVER


async def reconcile_pools(
    context: Context,
    pools: Mapping[str, Policy],
    fleet: Fleet,
    *,
    due: datetime | None = None,
    notes: Mapping[str, Notes] = {},
) -> dict[str, PoolReport]:
    """Skips the pools that have been decided since `due`."""
    azure, pauses = context.azure, await context.sync_fleet()
    await context.agents.find_pools(context.clock())
    await context.prices.load()
    shared, warm_starts = SharedReads(), WarmStarts(azure)
    by_subscription: dict[str, list[Reconciler]] = defaultdict(list)
    for name, policy in sorted(pools.items(), key=lambda pool: pool[1].resource.key):
        observer = Observer(context, policy, shared, fleet.pools, warm_starts)
        pool = Reconciler(context, name, policy, observer, notes.get(name))
        by_subscription[policy.resource.subscription].append(pool)
    async with asyncio.TaskGroup() as tasks:
        # A single pool is usually reconciled for a message, whose sender is waiting.
        usual = Priority.LOW if len(pools) > 1 else Priority.HIGH
        this_pass = _Pass(context, tasks, pauses, due, usual)
        for subscription in by_subscription.values():
            tasks.create_task(this_pass.reconcile_subscription(subscription))
    _log_postponed(this_pass.reports.values())
    return {name: this_pass.reports[name] for name in pools if name in this_pass.reports}


class _Pass:
    def __init__(
        self,
        context: Context,
        tasks: asyncio.TaskGroup,
        pauses: Overrides,
        due: datetime | None,
        usual: Priority,
    ) -> None:
        self._context, self._tasks, self._due, self._usual = context, tasks, due, usual
        self._pauses, self._synced_at = pauses, context.clock()
        self._slots, self._admission = asyncio.Semaphore(POOLS_AT_ONCE), asyncio.Lock()
        self._throttled: dict[tuple[str, str | None], Paced] = {}
        """By subscription and kind of pool. Once one pool is throttled, the rest do not try."""
        self.reports: dict[str, PoolReport] = {}

    async def reconcile_subscription(self, pools: list[Reconciler]) -> None:
        now = self._context.clock()
        waiting = _by_urgency(filter(None, await asyncio.gather(*map(self._load, pools))), now)
        while waiting := [queued for queued in waiting if not self._postpone_if_throttled(queued)]:
            group, waiting = waiting[:BATCH_SIZE], waiting[BATCH_SIZE:]
            await self._start(group)

    def _postpone_if_throttled(self, queued: QueuedPool) -> bool:
        pool = queued.pool.policy.resource
        of_all = self._throttled.get((pool.subscription, None))
        if refusal := of_all or self._throttled.get((pool.subscription, pool.type)):
            self.reports[queued.pool.name] = _postponed_report(queued, refusal, self._context)
        return refusal is not None

    async def _load(self, pool: Reconciler) -> QueuedPool | None:
        try:
            async with self._slots:
                with priority(self._usual):
                    await self._context.azure.cpu_queue.wait_for_turn()
                queued = QueuedPool(pool, *await pool.load(), self._usual)
        except Exception as error:
            self.reports[pool.name] = _failed(self._context, pool, error)
            return None
        return None if self._due and queued.last_read >= self._due else queued

    async def _start(self, group: list[QueuedPool]) -> None:
        """Returns once their reads are done, or are taking too long."""
        async with self._admission:  # Or two groups could each hold some slots, and both wait.
            for _ in group:
                await self._slots.acquire()
            await self._sync_fleet()
        batch = SignalBatch(self._context.azure, len(group))
        for queued in group:
            self._tasks.create_task(self._reconcile(queued, batch))
        await batch.send(wait_seconds=BATCH_WAIT_SECONDS)

    async def _sync_fleet(self) -> None:
        if abs(self._context.clock() - self._synced_at) >= SYNC_EVERY:
            with suppress(StoreError):  # A pool that is about to act asks again.
                self._pauses = await self._context.sync_fleet()
            self._synced_at = self._context.clock()

    async def _reconcile(self, queued: QueuedPool, batch: SignalBatch) -> None:
        pool = queued.pool
        try:
            with priority(queued.priority):
                with batch.reserve() as join:
                    observation = await pool.observer.observe(queued.state, queued.version)
                    for name, snapshot in observation.read.items():
                        join(pool.observer.members[name], snapshot)
                report = await pool.reconcile(observation, await batch.reader(), self._pauses)
        except Paced as refusal:
            if refusal.limit.is_shared:
                kind = None if refusal.limit.is_arm_limit else pool.policy.resource.type
                self._throttled[pool.policy.resource.subscription, kind] = refusal
            report = _postponed_report(queued, refusal, self._context)
        except Exception as error:
            report = _failed(self._context, pool, error)
        finally:
            self._slots.release()
        self.reports[pool.name] = report


def _failed(context: Context, pool: Reconciler, error: Exception) -> PoolReport:
    expected = isinstance(error, FleetwardenError)
    fields = {"pool": pool.name, "code": "error"}
    log.error("%s: %s", pool.name, error, exc_info=not expected, extra=fields)
    text = one_line(str(error) if expected else repr(error))
    return PoolReport(
        at=context.clock(),
        pool=pool.name,
        mode=pool.policy.mode,
        failed=True,
        reasons=(Reason(code="error", text=text, alert=True),),
    )


def _by_urgency(pools: Iterable[QueuedPool], now: datetime) -> list[QueuedPool]:
    """Busy and overdue pools alternate, so that neither starves the other. Quiet ones go last."""
    busy: list[QueuedPool] = []
    overdue: list[QueuedPool] = []
    quiet: list[QueuedPool] = []
    for queued in sorted(pools, key=lambda queued: queued.last_read):
        if not _is_quiet(queued.pool.policy, queued.state, now):
            busy.append(queued)
        else:
            (overdue if now - queued.last_read >= OVERDUE_AFTER else quiet).append(queued)
    for urgent in busy, overdue:
        for queued in urgent:
            queued.priority = Priority.HIGH if queued is urgent[0] else Priority.MEDIUM
    return [queued for pair in zip_longest(busy, overdue) for queued in pair if queued] + quiet


def _postponed_report(queued: QueuedPool, refusal: Paced, context: Context) -> PoolReport:
    """Repeats the last decision's reasons, so that its alerts do not seem to have cleared."""
    pool, last, now = queued.pool, queued.state.last, context.clock()
    text = f"not read on this pass: {refusal.limit} is nearly used up"
    text += f"; the rest is as of {show_time(last.at)}" if last else ""
    reason = Reason(code="read_later", text=text, alert=bool(last and now - last.at >= ALERT_AFTER))
    report = last or PoolReport(at=now, pool=pool.name, mode=pool.policy.mode)
    return report.but(
        at=now,
        pool=pool.name,
        # A plan has no later pass.
        failed=not (last and context.acts) or report.failed or reason.alert,
        actions=(),
        events=(),
        reasons=(reason, *report.reasons),
    )


def why_postponed(report: PoolReport) -> Reason | None:
    return next((reason for reason in report.reasons if reason.code == "read_later"), None)


def _log_postponed(reports: Iterable[PoolReport]) -> None:
    """Postponing is not journaled, so it gets one log line a pass."""
    later = {report.pool: why for report in reports if (why := why_postponed(report))}
    if later:
        pool = max(later, key=lambda name: later[name].alert)
        why, fields = later[pool], {"pool": pool, "code": "read_later"}
        level = logging.WARNING if why.alert else logging.INFO
        log.log(level, "%d put off, such as %s: %s", len(later), pool, why.text, extra=fields)


def _is_quiet(policy: Policy, state: PoolState, now: datetime) -> bool:
    """Whether nothing is under way or due, going by stored state. A pending scale-in can wait."""
    last, overrides = state.last, state.overrides
    if last is None or last.size is None:
        return False
    parts = state, *state.members.values()
    if overrides.repairs or any(each.operations or each.drains or each.notices for each in parts):
        return False
    if any(requested_at >= last.at for requested_at in overrides.latest.values()):
        return False
    if any(reason.code == "window_filling" for reason in last.reasons):
        return False  # A queue's window fills only from reads that come each minute.
    if policy.mode == "observe":
        return True
    ill = (record.symptom for each in parts for record in each.records.values())
    if last.counts.keys() - _AT_REST or any(ill) or any(m.spot for m in last.members.values()):
        return False
    least = in_force(policy, now, boot_time(policy, state)).policy.instances.min
    requested = max((s.floor or 0 for s in overrides.sizes.values() if s.holds(now)), default=0)
    return last.size >= max(least, last.wanted or 0, requested)


class BatchWorker:
    """Reconciles one worker's share of a large fleet.

    A batch asks only that its pools be decided once after its tick. So when batches from several
    ticks are waiting, the first one to be taken does the work of them all.
    """

    def __init__(self, context: Context, source: FleetSource, telemetry: Telemetry) -> None:
        self._context, self._source, self._telemetry = context, source, telemetry
        self._in_progress: set[str] = set()

    async def handle(self, batch: Batch) -> None:
        """A batch that fails is not retried: the next tick brings another."""
        if abs(self._context.clock() - batch.tick) > STALE_AFTER:
            log.warning("batch %d of %s is dropped as stale", batch.number, show_time(batch.tick))
            return
        subscriptions = set(batch.subscriptions) - self._in_progress
        self._in_progress |= subscriptions
        try:
            await self._reconcile(batch, subscriptions)
        except (ConfigError, StoreError) as error:
            log.error("batch %d failed: %s", batch.number, error)
        finally:
            self._in_progress -= subscriptions

    async def _reconcile(self, batch: Batch, subscriptions: set[str]) -> None:
        stopwatch = time.monotonic()
        fleet = await self._source.current(recheck=False)
        pools = {
            name: policy
            for name, policy in fleet.pools.items()
            if policy.resource.subscription in subscriptions
        }
        left = await call_off_left_drains(self._context, fleet, pools, former=False)
        reports = await reconcile_pools(
            self._context, pools, fleet, due=batch.tick, notes=left.notes
        )
        if reports:
            await self._telemetry.publish(fleet, reports)
            self._telemetry.log_heartbeat(reports, time.monotonic() - stopwatch, batch=batch.number)
            await self._context.prices.refresh()
