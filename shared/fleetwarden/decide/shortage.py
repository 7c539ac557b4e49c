"""Whether too few instances are at work, since when, and why."""

from collections.abc import Sequence
from datetime import datetime

from fleetwarden.decide.pool import scheduled_events
from fleetwarden.decide.pool.status import PoolStatus
from fleetwarden.decide.sizing.targets import Sizing
from fleetwarden.decide.sizing.tracking import instances
from fleetwarden.model.reading import SETTLING
from fleetwarden.model.reason import Reason
from fleetwarden.model.sizing_state import Shortage
from fleetwarden.model.snapshot import Phase
from fleetwarden.model.units import MINUTE, show_time

ALERT_AFTER = 15 * MINUTE
MET_FOR = 5 * MINUTE
"""So that one kind reading does not start the wait again."""
FOLLOWS_WITHIN = 10 * MINUTE
MAX_CAUSES = 3

CAUSES = (
    *("paused", "halted", "other_owner", "owner_unknown", "fixed_size", "start_held"),
    "unreadable",
    *("backoff_quota", "backoff_allocation", "launch_failing", "never_joined", "backoff_refused"),
    *("backoff_denied", "backoff_not_found", "backoff_conflict", "backoff_throttled"),
    *("backoff_unknown", "pool_stuck", "operation_stuck", "zone_outage", "mass_failure"),
    "unfilled_capacity",
    *("azure_limit", "no_room", "none_to_start", "at_maximum", "mismatch", "cooldown"),
    *("pool_busy", "write_limit", "unconfirmed", "operation_unsettled", "extra_instances"),
    *("agents_disabled", "sizing_failing", "stopped_by_others", "disabled_by_others"),
    "nodes_unmatched",
)
"""The codes of the reasons that can keep a pool short, the most telling first."""


def follow(pool: PoolStatus, sizing: Sizing) -> Shortage | None:
    last, now, working, needed = pool.state.shortage, pool.now, pool.working, _needed(pool, sizing)
    fresh = Shortage(since=_began(pool), needed=needed) if working < needed else None
    if last is None:
        return fresh
    # A pool that follows a rise is always a little behind it, and that is no shortage.
    can_follow = needed <= sizing.bounds[1]
    follows = last.met_since or (can_follow and now - last.since < FOLLOWS_WITHIN)
    keeps_up = follows and working >= last.needed and not sizing.is_saturated
    if fresh and not keeps_up:
        outdated = working >= last.needed or now - last.since >= ALERT_AFTER
        return last.but(needed=needed if outdated else last.needed, met_since=None)
    met_since = last.met_since or now
    # While our probes tell nothing, those that failed them may only seem to be at work again.
    # In a mass failure, the load is measured on only some of those that carry it.
    unsure = pool.snapshot.probe_problem or (pool.state.breaker and working < last.needed)
    if now - met_since < MET_FOR or (unsure and not fresh):
        return last.but(met_since=met_since)
    return fresh and fresh.but(since=met_since)


def _began(pool: PoolStatus) -> datetime:
    """The metrics take minutes to show that an instance stopped working when it fell ill."""
    ill = (each.record.since for each in pool.instances if each.uid not in pool.workload.working)
    opened = pool.state.breaker.opened if pool.state.breaker else pool.now
    latest = max(opened, pool.now - SETTLING - MINUTE)
    return min([latest, *(at for at in ill if at and pool.now - at <= FOLLOWS_WITHIN)])


def describe(
    pool: PoolStatus, sizing: Sizing, shortage: Shortage | None, reasons: Sequence[Reason]
) -> list[Reason]:
    if shortage is None or shortage.met_since or pool.now - shortage.since < ALERT_AFTER:
        return []
    text = (
        f"short since {show_time(shortage.since)}: {pool.working} instances carry load, and "
        f"{_needed(pool, sizing)} are needed. Cause: {'; '.join(_causes(pool, sizing, reasons))}"
    )
    return [Reason(code="shortage", text=text, alert=True)]


def _needed(pool: PoolStatus, sizing: Sizing) -> int:
    """A signal that cannot be read is no news that demand has fallen."""
    last, pegged = pool.state.shortage, sizing.is_saturated
    # A notice takes its instances out of the measurement, though they may be as busy as the rest.
    stopping = scheduled_events.stopping(pool.active_events, pool.now)
    with_those = sizing.demand + sum(i.uid in stopping for i in pool.instances if i.in_order)
    most = max((instances(each.high) for each in sizing.answers), default=0)
    return max(
        sizing.demand,
        with_those if pegged else min(with_those, most),
        sizing.bounds[0],
        # In a mismatch the average may be of more than were counted, and they are all saturated.
        pool.working + 1 if pegged and pool.ledger.unexplained else 0,
        last.needed if last and not last.met_since and _may_need(last.needed, pool, sizing) else 0,
    )


def _may_need(size: int, pool: PoolStatus, sizing: Sizing) -> bool:
    """After a partial list, an average may be of more instances than were counted."""
    is_whole = len(pool.healthy) == pool.ledger.listed == pool.ledger.requested < size
    return sizing.is_blind or (is_whole and any(instances(a.high) >= size for a in sizing.answers))


def _causes(pool: PoolStatus, sizing: Sizing, reasons: Sequence[Reason]) -> list[str]:
    texts = {each.code: each.text for each in reasons}
    causes = [texts[code] for code in CAUSES if code in texts]
    if sizing.bounds[1] < min(sizing.demand, pool.policy.instances.max):
        causes.insert(0, "; ".join(each.text for each in reasons if each.code == "request"))
    if pool.policy.mode == "observe":
        causes.insert(0, "the pool is in observe mode, so nothing is changed")
    ledger = pool.ledger
    if ledger.unproven:
        causes.insert(0, f"{ledger.unproven} unhealthy ones may carry load, but no metric shows it")
    if starting := ledger.pending + ledger.counts[Phase.BOOTING]:
        causes.append(f"{starting} are still starting; if that is slow, see their boot diagnostics")
    if ill := sum(each.is_ill for each in pool.instances):
        causes.append(f"{ill} are unhealthy")
    if drained := sum(each.may_be_drained for each in pool.instances):
        causes.append(f"{drained} are drained")
    return causes[:MAX_CAUSES] or ["demand has risen again, and more are being added"]
