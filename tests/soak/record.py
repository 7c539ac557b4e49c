"""One pool's true past, as the checker remembers it."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from tests.rig import MINUTE

IN_FLIGHT = 2 * MINUTE
"""From a read to the write that rests on it, at worst. No rule can hold against a newer change."""


@dataclass(frozen=True)
class Moment:
    at: datetime
    members: dict
    size: int
    demand: int
    lag: timedelta
    blind: bool
    hidden: bool


class Record:
    def __init__(self, pool):
        self.pool, self.moments = pool, []
        self.taken = {}  # when we took each member that is still out of service
        self.repaired, self.steps = {}, {}  # by member, and by call
        self.reimaged = set()
        self.held, self.paused = {}, None  # from the outcome to the end of the ttl
        self.restarts = {}  # for each that a request names, how often we took it while it was well
        self.noticed = {}  # when each member was last named in a notice
        self.asked, self.floor, self.rival_wrote = False, 0, None

    def look(self):
        pool, now = self.pool, self.pool.azure.now
        stale = pool.vms.metrics_until and now - pool.vms.metrics_until > 6 * MINUTE
        unreadable = any(fault.path == pool.signal_path for fault in pool.azure.faults)
        blind = unreadable or bool(stale and pool.signal_path == "metrics")
        members, vms = pool.members(), pool.vms
        self.moments.append(
            Moment(now, members, pool.size, pool.demand, vms.read_lag, blind, bool(vms.hidden))
        )
        self.taken = {uid: at for uid, at in self.taken.items() if uid in members}
        self.taken = {uid: at for uid, at in self.taken.items() if members[uid].out}
        return self.moments[-1]

    def last(self, period):
        """Newest first, back to the moment in force when `period` began."""
        since, found = self.pool.azure.now - period, []
        for moment in reversed(self.moments):
            found.append(moment)
            if moment.at < since:
                break
        return found

    def knowable(self, longer=0 * MINUTE):
        """The moments that the reads behind a write may have shown."""
        return self.last(IN_FLIGHT + max(each.lag for each in self.last(IN_FLIGHT)) + longer)

    def was_told_of_eviction(self, uid):
        """Azure's reads cannot bear that out in the 30 seconds that there are to drain."""
        return self.pool.vms.options.spot and uid in self.noticed

    def binds(self, term):
        return bool(term) and term[0] + IN_FLIGHT < self.pool.azure.now < term[1] - MINUTE / 2


def always(moments, uid, test):
    return all(uid in each.members and test(each.members[uid]) for each in moments)


def ever(moments, uid, test):
    return any(uid in each.members and test(each.members[uid]) for each in moments)


def allocated(moment):
    return sum(not each.parked for each in moment.members.values())


def is_well(member):
    return member.works and not (member.ill or member.out)
