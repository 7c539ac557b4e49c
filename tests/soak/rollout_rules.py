"""What rollouts and calendars promise, as tests of one write and of each minute."""

from tests.rig import MINUTE
from tests.soak.record import always, ever, is_sound, is_well
from tests.soak.rules import rule
from tests.soak.workers import MOST_SKEW

SEEN_WITHIN = 10 * MINUTE
"""For a failure to outlast its grace, or a drain to be called off, and for a pass to act on it."""


def _has_baked(record):
    """At some time, a VM of the present model has served for the whole bake."""
    pool, since = record.pool, {}
    for moment in (each for each in record.moments if each.at >= pool.published):
        working = (uid for uid, each in moment.members.items() if each.works and not each.outdated)
        since = {uid: since.get(uid, moment.at) for uid in working}
        # The checker looks once a minute, and two workers' clocks differ.
        if any(moment.at - at >= pool.bake - MINUTE - 2 * MOST_SKEW for at in since.values()):
            return True
    return False


def _relies_on_new_ones(write):
    """Whether it left fewer old ones than have long been needed, beside the canaries."""
    record, members, past = write.record, write.before.members, write.record.knowable(10 * MINUTE)
    if not any(members[uid].outdated for uid in write.well if not record.notices_of(uid)):
        return False
    if write.requested or past[-1] is record.moments[0]:
        return False

    def could_go(uid):
        """A new one that scale-in should have taken first."""
        is_free = always(write.past, uid, lambda m: is_well(m) and not (m.outdated or m.protected))
        refused = write.pool.hook and uid in write.pool.hook.refused
        return is_free and not (uid in record.held or record.notices_of(uid) or refused)

    new = sum(map(could_go, members.keys() - write.gone))
    needed = min(min(max(each.demand, each.least), each.ceiling) for each in past)
    needed -= write.pool.setup.sizing == "forecast"
    return write.left - max(0, new - write.pool.canary) < needed


@rule
def bake(write):
    pool = write.pool
    if not (pool.rolls_out and write.well):
        return None
    is_known = pool.published < write.past[-1].at
    too_soon = is_known and _relies_on_new_ones(write) and not _has_baked(write.record)
    return too_soon and "an old VM went before the new model had baked"


@rule
def calendar(write):
    pool, record = write.pool, write.record
    if not (pool.rolls_out and pool.closed):
        return None
    unannounced = [uid for uid in write.unasked if not record.notices_of(uid)]
    if write.acknowledges and write.victims and pool.holds("maintenance"):
        return "maintenance was brought forward"
    if write.repairs and pool.holds("repair") and unannounced:
        return "it repaired in a freeze"
    if write.repairs or not set(write.well) & set(unannounced):
        return None
    may_recycle = not pool.holds("recycle") and (record.may_even_out or not write.scales_in)
    if pool.holds("scale_in") and not may_recycle:
        return "it took a healthy VM in a freeze"
    return pool.holds("recycle") and _relies_on_new_ones(write) and "it recycled out of its time"


def left_drained(record):
    pool, past = record.pool, record.knowable(SEEN_WITHIN)
    is_closed = all(pool.holds(work, SEEN_WITHIN) for work in ("recycle", "scale_in"))
    if not (is_closed and pool.hook and pool.active) or any(each.unseen for each in past):
        return None
    drained = (
        each.name
        for uid, each in past[0].members.items()
        if always(past, uid, lambda m: m.drained and is_sound(m))
        if not (record.notices_of(uid) or uid in record.restarts or pool.hook.failed_to_cancel(uid))
        if not any(moment.hidden for moment in past)
    )
    return (name := next(drained, None)) and f"{name} is left drained in a freeze"


def untold_stop(record, alerts):
    """Two VMs have long been dead of their image, and nothing has ever ailed an old one."""
    past = record.knowable(SEEN_WITHIN)
    members = past[0].members
    dead = [
        uid
        for uid in members
        if always(past, uid, lambda m: m.has_bad_image and m.ill and not (m.outdated or m.out))
        if not any(uid in notice.uids for notice in record.notices.values())
    ]
    if len(dead) < 2 or "rollout_stopped" in alerts or record.pool.published >= past[-1].at:
        return None
    old = [uid for uid, each in members.items() if each.outdated and not each.parked]
    is_plain = not any(each.unseen or each.hidden for each in past) and not (
        record.failed_zone or record.held or any(uid in record.repaired for uid in old)
    )
    ailing = any(ever(record.moments, uid, lambda m: m.ill or m.protected) for uid in old)
    return bool(old) and is_plain and not ailing and "nobody knows of rollout_stopped"
