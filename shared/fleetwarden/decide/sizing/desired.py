"""The size that a pool should have, from everything that has a say in it."""

from dataclasses import replace
from datetime import datetime, timedelta

from fleetwarden.decide.pool import breaker, drift
from fleetwarden.decide.pool.operations import READ_LAG
from fleetwarden.decide.pool.status import PoolStatus
from fleetwarden.decide.sizing import boot_time, shadow
from fleetwarden.decide.sizing.rules.steps import apply_rules
from fleetwarden.decide.sizing.signals import note_count, without_impossible
from fleetwarden.decide.sizing.targets import Counts, Sizing, from_signals, note_surplus
from fleetwarden.decide.sizing.tracking import instances
from fleetwarden.model.reason import Reason
from fleetwarden.model.snapshot import Phase
from fleetwarden.model.state import PoolState
from fleetwarden.model.units import MINUTE, show_duration, show_time

SATURATED_EVERY = 10 * MINUTE
SATURATED_GROWTH = 1.25
SATURATED_STEPS = 3
"""So the guess is at most doubled."""


def desired_size(pool: PoolStatus, before: PoolState, *, is_ours: bool) -> tuple[Sizing, PoolState]:
    """`before` is the state as the last pass left it. `is_ours`: whether we may resize the pool."""
    ledger = pool.ledger
    counts = Counts(ledger.size, ledger.counts[Phase.SERVING], ledger.in_flux)
    state = _note_restore_size(pool, note_count(pool))
    sizing, state = from_load(pool, state, before, counts, is_ours=is_ours)
    sizing = _with_canaries(pool, _with_trial_replacement(pool, state, sizing))
    sizing = give_way(pool, state, sizing) if is_ours else sizing
    state = state.but(boots=boot_time.learn(pool, before))
    counts = counts._replace(mismatch=bool(ledger.unexplained))
    return sizing, note_surplus(state, counts, sizing, pool.now)


def from_load(
    pool: PoolStatus, state: PoolState, before: PoolState, counts: Counts, *, is_ours: bool
) -> tuple[Sizing, PoolState]:
    """By signals, rules, limits and requests. This much is the same for a service."""
    policy, now = pool.policy, pool.now
    state, clean_at = _note_mass_failure(pool, state, before)
    leaving = pool.ledger.counts[Phase.LEAVING]
    counts = counts._replace(after_outage=bool(clean_at), leaving=leaving, working=pool.working)
    snapshot = without_impossible(policy, pool.snapshot)
    sizing, state = from_signals(policy, snapshot, state, now)
    state = state.but(shadow=shadow.follow(policy, snapshot, state, counts.size, sizing, now))
    follows, change = is_ours and policy.mode == "active", pool.outside_change
    sizing, state = apply_rules(
        policy, snapshot.rule_readings, state, counts, sizing, follows, change, now
    )
    if clean_at and not state.breaker:
        text = f"no scale-in until {show_time(clean_at)}: the metrics may be from an outage"
        reasons = Reason(code="signal_doubt", text=text), *sizing.reasons
        sizing = replace(sizing, doubted=True, reasons=reasons)
    return _while_saturated(pool, sizing), state


def _note_mass_failure(
    pool: PoolStatus, state: PoolState, before: PoolState
) -> tuple[PoolState, datetime | None]:
    """Also returns when the metrics will be from after it, if that is still to come."""
    policy, now = pool.policy, pool.now
    # It may have lasted until just now, or have come and gone while the pool could not be read.
    unread = before.last and before.last.size is None and now - (before.observed or now) > READ_LAG
    if not (seen := now if state.breaker or before.breaker or unread else state.mass_failure_seen):
        return state, None
    delays = [signal.delay(policy.resource) for signal in policy.signals]
    delays += [rule.window + rule.signal.delay(policy.resource) for rule in policy.rules]
    if now >= (clean_at := seen + max(delays, default=timedelta())):
        return state.but(mass_failure_seen=None), None
    return state.but(mass_failure_seen=seen), clean_at


def _note_restore_size(pool: PoolStatus, state: PoolState) -> PoolState:
    """The size to get back to after a loss, for when no signal says what it was."""
    snapshot, ledger, change, now = pool.snapshot, pool.ledger, pool.outside_change, pool.now
    deleting = any(each.phase is Phase.DELETING for each in snapshot.instances)
    vanished = snapshot.evictable and change < 0 and not (deleting and not state.operations)
    evicted = vanished or (snapshot.evictable and ledger.deallocated > state.deallocated)
    restored = change > 0 and snapshot.restores_within and state.restore_until
    if vanished or restored:
        change = 0
    elif change < 0:  # The capacity may drop only as an instance under notice goes.
        replacing = (notice for notice in state.notices.values() if notice.replacing)
        change = min(0, change + sum(len(n.event.names) for n in replacing if n.holds(now)))

    until = state.restore_until
    if evicted:
        until = now + snapshot.restores_within
    elif ledger.lost:
        until = max(now, until or now)
    if state.restore_size is None:
        most = max(ledger.size, ledger.requested - ledger.deallocated)
        size = min(ledger.size - ledger.suspect + ledger.lost, most)
    else:
        size = max(0, state.restore_size + change) if until else ledger.size
    if until and now > until and size == ledger.size and not state.operations:
        until = None

    notices = state.notices | {
        each.key: each.notice.but(replacing=True)
        for each in pool.active_events
        if each.notice.event.type.is_final and ledger.size < size
    }
    return state.but(
        restore_size=size, restore_until=until, deallocated=ledger.deallocated, notices=notices
    )


def _while_saturated(pool: PoolStatus, sizing: Sizing) -> Sizing:
    """A metric at its ceiling hides how much is needed, and slow boots make a second round dear."""
    starts = [each.instance.created or each.health.launched for each in pool.having(Phase.BOOTING)]
    waited = pool.now - min(filter(None, starts), default=pool.now)
    steps = min(waited // SATURATED_EVERY, SATURATED_STEPS)
    need = max((each.need for each in sizing.answers if each.pegged), default=0)
    size = min(instances(need * SATURATED_GROWTH**steps), sizing.bounds[1])
    if steps <= 0 or size <= sizing.scale_out_to:
        return sizing
    text = (
        f"the metric has stayed at its ceiling while instances took over "
        f"{show_duration(steps * SATURATED_EVERY)} to start, so it grows to {size} to be sure"
    )
    reasons = Reason(code="saturated", text=text), *sizing.reasons
    above = max(size, sizing.surplus_above)
    return replace(sizing, scale_out_to=size, surplus_above=above, reasons=reasons)


def _with_trial_replacement(pool: PoolStatus, state: PoolState, sizing: Sizing) -> Sizing:
    """If the breaker's trial removed an instance, only a new one can show whether that helps."""
    canary = state.breaker and state.breaker.canary
    if not canary or pool.breaker is not breaker.State.VERIFYING:
        return sizing
    refused = "grow" in state.backoffs and not state.operations
    asked_for = state.written != state.shrunk and not refused
    if asked_for or state.record(canary).symptom:
        return sizing
    size = max(sizing.scale_out_to, min(pool.ledger.size + 1, sizing.bounds[1]))
    return replace(sizing, scale_out_to=size, surplus_above=max(size, sizing.surplus_above))


def _with_canaries(pool: PoolStatus, sizing: Sizing) -> Sizing:
    """A pool with a surplus would otherwise never make one."""
    if not (adds := pool.rollout.canaries_to_add):
        return sizing
    size = max(sizing.scale_out_to, pool.ledger.size + adds)
    return replace(sizing, scale_out_to=size, surplus_above=max(size, sizing.surplus_above))


def give_way(pool: PoolStatus, state: PoolState, sizing: Sizing) -> Sizing:
    """While the size is contested, what the other writer added stays. Demand is still served."""
    if not (until := drift.contested_until(state, pool.now)):
        return sizing
    writes, size = state.outside_writes, pool.ledger.size
    wanted = sizing.wanted(size)
    if writes[max(writes)] > 0:
        sizing = replace(sizing, held=max(sizing.held, min(size, sizing.bounds[1])))
    text = (
        f"something else has set the size {len(writes)} times in {show_duration(drift.WITHIN)}, "
        f"so what it adds is left until {show_time(until)}; demand needs {wanted}"
    )
    alert = Reason(code="contested", text=text, alert=True)
    return replace(sizing, reasons=(alert, *sizing.reasons))
