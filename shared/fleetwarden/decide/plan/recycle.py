"""Replacing healthy instances, for their age, their model or their zone. New ones serve first."""

from collections import Counter
from collections.abc import Iterator

from fleetwarden.decide.guard import Guard
from fleetwarden.decide.plan.repair import requested_step
from fleetwarden.decide.plan.scale_in import choose
from fleetwarden.decide.plan.scale_out import is_made_up
from fleetwarden.decide.pool import launches, zones
from fleetwarden.decide.pool.instances import Activity, InstanceStatus
from fleetwarden.decide.pool.status import PoolStatus
from fleetwarden.decide.proposals import Disruption, Purpose
from fleetwarden.decide.sizing.targets import Sizing
from fleetwarden.model.instance_state import InstanceRecord
from fleetwarden.model.policy import ScaleInRule
from fleetwarden.model.reason import Reason
from fleetwarden.model.repair_policy import Step
from fleetwarden.model.snapshot import Phase
from fleetwarden.model.units import HOUR, MINUTE, show_duration

PROTECTION_RECHECKED = HOUR
ADDED_TOGETHER = 15 * MINUTE
"""One batch may rightly go to one zone, so the batch before it counts too."""


def mark_retiring(
    pool: PoolStatus, guard: Guard, *, may_begin: bool = True
) -> dict[str, InstanceRecord]:
    """A retiring instance serves on but no longer counts, so the pool grows to replace it.

    This comes before sizing. It is also done for a requested step that the minimum would stop.
    Without `may_begin`, no new batch is started.
    """
    policy, snapshot, state, changed = pool.policy, pool.snapshot, pool.state, {}
    may_be_due = policy.max_age or policy.recycle_outdated or state.overrides.repairs
    if not (may_be_due or state.records or state.zone_outages or pool.active_events):
        return {}
    why_due = _due(pool)
    running = [each for each in pool.instances if each.running]
    recycles = Step.REPLACE in snapshot.can.steps and not guard.hold(Purpose.RECYCLE)
    at_minimum = pool.ledger.counts[Phase.SERVING] <= policy.instances.min
    batch = _batch(pool, len(running)) if may_begin else 0
    unreplaced = _unreplaced(pool)
    under_notice = {each.uid for event in pool.active_events for each in event.instances}

    for each in sorted(running, key=lambda each: each.instance.created or pool.now):
        record, step = each.record, requested_step(pool, each)
        if record.symptom or each.protected or (step and step not in snapshot.can.steps):
            retiring = False
            # A Flexible set's list does not show protection, and we would ask on every pass.
            wanted = each.uid in why_due or each.uid in under_notice
            if each.instance.protected and snapshot.removal_limit and wanted:
                record = record.but(spared_until=pool.now + PROTECTION_RECHECKED)
        elif step:
            replaced = record.retiring or at_minimum or step is Step.REPLACE
            retiring = replaced and guard.is_ours(Purpose.SCALE_OUT)
        else:
            due = recycles and not record.spared_until and each.uid in why_due
            stays = record.retiring and unreplaced > 0
            retiring = due and not stays and (record.retiring or batch > 0)
            batch, unreplaced = batch - retiring, unreplaced - stays
        if retiring != record.retiring or record is not each.record:
            changed[each.uid] = record.but(retiring=retiring)
    return changed


def _unreplaced(pool: PoolStatus) -> int:
    """How many of a batch must stay, as the room for their replacements has gone to demand."""
    ledger, last = pool.ledger, pool.state.last
    settled = not pool.state.operations and ledger.size == ledger.counts[Phase.SERVING]
    return (last.wanted or 0) - ledger.size if last and settled and pool.room <= 0 else 0


def _batch(pool: PoolStatus, running: int) -> int:
    """How many replacements to ask for at once. None until the last batch has settled."""
    ledger, state = pool.ledger, pool.state
    if state.operations or not running == ledger.size == ledger.counts[Phase.SERVING]:
        return 0
    if state.doubt_since and state.restore_until:
        return 0  # A surplus would pass for the replacement, and doubt never shrinks.
    batch = 1 if launches.are_failing(state) else pool.policy.budget(ledger.allocated)
    return min(batch, pool.room, pool.snapshot.removal_limit or batch)


def _due(pool: PoolStatus) -> dict[str, str]:
    """By uid, why each is to be replaced."""
    own = {each.uid: why for each in pool.instances if (why := _why_due(pool, each))}
    return _out_of_balance(pool) | own


def _out_of_balance(pool: PoolStatus) -> dict[str, str]:
    """After a zone's outage. We cannot choose a zone, but Azure fills the emptiest first."""
    state = pool.state
    back = zones.to_rebalance(state, pool.now)
    if zones.down(state) or not (back and pool.policy.repair.enabled):
        return {}
    why = f"zone {', '.join(sorted(back))} is back, and has less than its share"
    if retiring := [each.uid for each in pool.instances if each.record.retiring]:
        return dict.fromkeys(retiring, why)
    members = [
        i.instance for i in pool.instances if i.phase not in (Phase.DEALLOCATED, Phase.DELETING)
    ]
    counts = Counter(each.zone for each in members)
    # Scale-in evens the zones too, so only what the pool will keep is moved.
    keeps = min(len(members), state.last.wanted or 0) if state.last else 0
    share = keeps // len(counts.keys() | back)
    thin = {zone for zone in back if counts[zone] < share}
    lacking = sum(share - counts[zone] for zone in thin)
    since = max(state.zone_outages[zone].back or pool.now for zone in back) + zones.RECOVERY
    newest = max((each.created or since for each in members), default=since)
    lately = max(since - MINUTE, newest - ADDED_TOGETHER)
    last_added = {i.zone for i in members if i.created and i.created > lately}
    if newest > since and not last_added & thin:
        return {}  # Azure still places them elsewhere, so moving more would not help.
    movable = [i.instance for i in pool.healthy if not (i.protected or i.instance.zone in thin)]
    return {each.uid: why for each in choose(ScaleInRule.OLDEST, movable, members, lacking)}


def _why_due(pool: PoolStatus, each: InstanceStatus) -> str | None:
    max_age, created = pool.policy.max_age, each.instance.created
    if max_age and created and pool.now - created >= max_age:
        return f"it is older than max_age ({show_duration(max_age)})"
    outdated = pool.policy.recycle_outdated and each.instance.outdated
    return "it is behind the pool's model" if outdated else None


def plan(pool: PoolStatus, sizing: Sizing, guard: Guard) -> Iterator[Reason]:
    why_due = _due(pool)
    due = {
        each.uid: Disruption(Purpose.RECYCLE, each, Step.REPLACE, f"{each.name}: {why}")
        for each in pool.instances
        if (why := why_due.get(each.uid)) and each.running
        if not (each.protected or requested_step(pool, each))
    }
    if not (due and guard.is_ours(Purpose.RECYCLE) and Step.REPLACE in pool.snapshot.can.steps):
        return
    retiring = [uid for uid, each in pool.state.records.items() if each.retiring and uid in due]
    for uid in retiring if is_made_up(pool, sizing) else ():
        if uid not in guard.disruptions and due[uid].target.activity is not Activity.RESTORING:
            guard.admit(due[uid])
    text = f"{len(due)} are due for recycling"
    if not any(_why_due(pool, each.target) for each in due.values()):
        text = f"{len(due)} are due to be replaced, to even out the zones"
    if not retiring and pool.room <= 0 and not pool.state.operations:
        text += ", but instances.max leaves no room for a new one first; set instances.surge"
        yield Reason(code="recycling_blocked", text=text, alert=True)
    else:
        yield Reason(code="recycling", text=f"{text}, each after its replacement serves")
