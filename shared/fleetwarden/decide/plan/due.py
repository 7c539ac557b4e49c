"""Which instances are due to be replaced: for their age, their model or their zone."""

from collections import Counter
from dataclasses import replace
from datetime import datetime

from fleetwarden.decide.plan.scale_in import choose
from fleetwarden.decide.pool import zones
from fleetwarden.decide.pool.instances import InstanceStatus
from fleetwarden.decide.pool.status import PoolStatus
from fleetwarden.model.policy import ScaleInRule
from fleetwarden.model.snapshot import Phase
from fleetwarden.model.units import MINUTE, show_duration

FAILED_MODEL = "it is of a model that failed"
ADDED_TOGETHER = 15 * MINUTE
"""One batch may rightly go to one zone, so the batch before it counts too."""


def reasons(pool: PoolStatus) -> dict[str, str]:
    """By uid, why each is to be replaced. The zones are evened out last."""
    own = {each.uid: why for each in pool.instances if (why := own_reason(pool, each))}
    free = (i for i in pool.instances if i.running and not (i.protected or i.record.spared_until))
    return own if any(each.uid in own for each in free) else _out_of_balance(pool) | own


def note_recycling(pool: PoolStatus) -> PoolStatus:
    """Scale-in recycles too, as it takes those that are due first, whatever their zone."""
    going = (i for i in pool.instances if i.record.retiring or i.phase is Phase.DELETING)
    if not any(own_reason(pool, each) for each in going):
        return pool
    return replace(pool, state=pool.state.but(recycled=pool.now))


def _unsettled_zones(pool: PoolStatus) -> dict[str, datetime]:
    """Those that may have less than their share, and since when that can be mended.

    Azure places a replacement while the old instance is still there, so recycling can do that too.
    """
    state, now = pool.state, pool.now
    since = {
        zone: (state.zone_outages[zone].back or now) + zones.RECOVERY
        for zone in zones.to_rebalance(state, now)
    }
    if (ended := state.recycled) and now - ended < zones.REBALANCE_FOR:
        since |= {zone: max(ended, since.get(zone, ended)) for zone in pool.snapshot.zones}
    return since


def _out_of_balance(pool: PoolStatus) -> dict[str, str]:
    """We cannot choose a zone, but Azure fills the emptiest first."""
    state, unsettled = pool.state, _unsettled_zones(pool)
    may_replace = pool.policy.repair.enabled or pool.policy.recycle_outdated or pool.policy.max_age
    if zones.are_held(state, pool.now) or not (unsettled and may_replace):
        return {}
    members = [
        i.instance for i in pool.instances if i.phase not in (Phase.DEALLOCATED, Phase.DELETING)
    ]
    counts = Counter(each.zone for each in members)
    emptiest = min(sorted(unsettled), key=counts.__getitem__)
    why = f"zone {emptiest} has had less than its share"
    if retiring := [each.instance for each in pool.instances if each.record.retiring]:
        return {each.uid: why for each in retiring if counts[each.zone] > counts[emptiest]}
    # Scale-in evens the zones too, so only what the pool will keep is moved.
    keeps = min(len(members), state.last.wanted or 0) if state.last else 0
    share = keeps // len(counts.keys() | unsettled.keys())
    fullest = max(counts.values(), default=0) if keeps == len(members) else 0
    thin = {zone for zone in unsettled if counts[zone] < max(share, fullest - 1)}
    lacking = sum(max(1, share - counts[zone]) for zone in thin)
    since = max(unsettled.values())
    newest = max((each.created or since for each in members), default=since)
    lately = max(since - MINUTE, newest - ADDED_TOGETHER)
    last_added = {i.zone for i in members if i.created and i.created > lately}
    if newest > since and not last_added & thin:
        return {}  # Azure still places them elsewhere, so moving more would not help.
    full = {zone for zone in counts.keys() - thin if counts[zone] > counts[emptiest] + 1}
    movable = [i.instance for i in pool.healthy if i.instance.zone in full and not i.protected]
    count = lacking if newest > since else min(1, lacking)  # One first, to see where it lands.
    return {each.uid: why for each in choose(ScaleInRule.OLDEST, movable, members, count)}


def own_reason(pool: PoolStatus, each: InstanceStatus) -> str | None:
    max_age, created = pool.policy.max_age, each.instance.created
    if max_age and created and pool.now - created >= max_age:
        return f"it is older than max_age ({show_duration(max_age)})"
    if each.uid in pool.state.of_failed_model:
        return FAILED_MODEL
    is_ours = pool.policy.recycle_outdated and not pool.snapshot.upgrades_itself
    return "it is behind the pool's model" if is_ours and each.instance.outdated else None
