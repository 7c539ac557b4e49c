"""One pool's true past, as the checker remembers it."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from email.utils import parsedate_to_datetime
from itertools import takewhile
from typing import NamedTuple

from tests.rig import MINUTE, START
from tests.soak.workers import MOST_SKEW

IN_FLIGHT = 2 * MINUTE
"""From a read to the write that rests on it, at worst. No rule can hold against a newer change."""
LONGEST_BOOT = 20 * MINUTE
"""A schedule is taken on one learned boot time ahead, which stalled operations lengthen."""
MOVED_WITHIN = 30 * MINUTE
ON_TRIAL_FOR = 3 * MINUTE
"""From a new instance's coming up unhealthy until that can be held against it."""
IN_GRACE_FOR = 4 * MINUTE
"""From a new instance's start until it must count as having been in service."""


class Moment(NamedTuple):
    at: datetime
    members: dict
    size: int
    demand: int
    lag: timedelta
    blind: bool
    unseen: bool
    """The pool could not be read, or a worker or the store was in trouble."""
    hidden: int
    unfilled: int
    mismatched: bool
    explained: bool
    """An operation that runs or has failed, or overprovisioning, could explain a mismatch."""
    least: int
    least_soon: int
    floor: int
    """What a request surely needs."""
    may_ask: int
    ceiling: int
    """The lowest that a request may have set, or else the maximum."""


@dataclass(eq=False)
class Ask:
    """A `scale` request. It may be in force once it is sent, and surely is once it is accepted."""

    floor: int
    may_ask: int
    ceiling: int
    ends: datetime
    accepted: bool = False


@dataclass(frozen=True)
class Notice:
    """The last that was sent about one scheduled event, whether or not it is true."""

    kind: str
    uids: set
    due: datetime
    """For one that has begun or ended, when that was sent."""
    trusted: bool
    """It came by Event Grid's own queue."""

    @property
    def removes(self):
        return self.kind in ("Terminate", "Preempt")

    def cannot_wait(self, now):
        warning = 0 * MINUTE if self.kind == "Freeze" else 2 * MINUTE + MOST_SKEW
        return self.removes or (self.trusted and now >= self.due - warning)


class Record:
    def __init__(self, pool):
        self.pool, self.moments = pool, []
        self.taken = {}  # when we took each member that is still out of service
        self.repaired, self.steps = {}, {}  # by member, and by call
        self.reimaged, self.removed = set(), set()
        self.held, self.paused = {}, None  # from the outcome to the end of the ttl
        self.restarts = {}  # for each that a request names, how often we took it while it was well
        self.noticed = {}  # when each member was last named in an agent's notice
        self.notices = {}  # by event id, from either route
        self.on_hearsay = set()  # drained for a removal that no read bears out
        self.asks, self.rival_wrote, self.may_be_paused_until = [], None, START
        self.worked = set()  # those that have worked while the pool could be read
        self.was_well = set()  # those of them that read healthy too
        self.spared = set()  # those that a zone's outage, plain to see, has cut off
        self.failed_zone = None  # the last whose outage was plain to see
        self.trial = None  # the last that we took in this mass failure, and when
        self.tried = {}  # when each sick one had a step, asked for or not, once a trial was due
        self.asked_to_grow = self.launch_failed = None
        self.upset_until = self.hindered_until = self.write_failed = START - 2 * MINUTE
        self._came = {}  # when each member was last on its way, until it is well
        self._started = {}  # the same, for good

    def hinder(self, until):
        self.hindered_until = max(self.hindered_until, until)

    @property
    def is_hindered(self):
        """In the minute just past."""
        until = max(self.hindered_until, self.upset_until)
        probes = self.pool.probes
        return until >= self.pool.azure.now - MINUTE or bool(probes and probes.cut_off)

    @property
    def is_launching(self):
        """An instance is on its way, or has only just come up."""
        return any(self.pool.azure.now - at <= ON_TRIAL_FOR for at in self._came.values())

    def look(self):
        members = self.pool.members()
        self.moments.append(self._moment(members))
        self._follow_launches(members)
        self._follow_zones(members)
        if not any(each.ill for each in members.values()):
            self.trial, self.tried = None, {}
        self.taken = {uid: at for uid, at in self.taken.items() if uid in members}
        self.taken = {uid: at for uid, at in self.taken.items() if members[uid].out}
        self.removed -= {uid for uid, each in members.items() if is_well(each)}  # It came back.
        self.on_hearsay = {u for u in self.on_hearsay if u in members and is_held_out(members[u])}
        return self.moments[-1]

    def _moment(self, members):
        pool, vms, now = self.pool, self.pool.vms, self.pool.azure.now
        stale = pool.metrics_until and now - pool.metrics_until > 6 * MINUTE
        possible = [each for each in self.asks if now < each.ends + MOST_SKEW]
        sure = [each for each in possible if each.accepted and now < each.ends - MOST_SKEW]
        return Moment(
            at=now,
            members=members,
            size=pool.size,
            demand=pool.demand,
            lag=vms.read_lag,
            blind=pool.is_signal_unreadable or bool(stale and pool.signal_path == "metrics"),
            unseen=pool.unreadable or self.is_hindered,
            hidden=len(vms.hidden),
            unfilled=pool.unfilled if any("/api/v1/" in f.path for f in pool.azure.faults) else 0,
            mismatched=pool.is_mismatched,
            explained=vms.truth().provisioning != "Succeeded"
            or bool(pool.stray and vms.options.overprovision),
            least=pool.minimum(),
            least_soon=pool.minimum(ahead=LONGEST_BOOT),
            floor=max((each.floor for each in sure), default=0),
            may_ask=max((each.may_ask for each in possible), default=0),
            ceiling=min((each.ceiling for each in possible), default=pool.most),
        )

    def _follow_launches(self, members):
        """Launches are failing from one that fails until a later one is seen to work."""
        now = self.pool.azure.now
        for uid, each in members.items():
            if self.is_hindered and uid in self._started.keys() - self.worked:
                self._started[uid] = now  # Its grace may run from when it is first seen.
            is_new = now - self._started.get(uid, START - IN_GRACE_FOR) < IN_GRACE_FOR
            if each.works and not (self.is_hindered or is_new):
                self.worked.add(uid)
                self.was_well |= set() if each.ill else {uid}
            if each.coming:
                self._came[uid] = self._started[uid] = now
            elif uid in self._came and is_well(each):
                if self._came.pop(uid) > (self.launch_failed or now):
                    self.launch_failed = None
            elif now - self._came.get(uid, START - ON_TRIAL_FOR) < ON_TRIAL_FOR:
                self.launch_failed = now

    def _follow_zones(self, members):
        self.spared = {uid for uid in self.spared if uid in members and members[uid].cut_off}
        if not self.pool.vms.failed_zones:
            return
        past = self.knowable(2 * MINUTE)
        if all(shows_a_zone_outage(each, self.worked) and not each.hidden for each in past):
            [self.failed_zone] = self.pool.vms.failed_zones
            self.spared |= {
                uid
                for uid in self.worked
                if always(past, uid, lambda each: each.cut_off and not (each.out or each.parked))
            }

    def unsettled_zones(self):
        """Those that an outage, or replacing outdated VMs, may have left short of their share."""
        outdated = (uid for uid in self.removed if ever(self.moments, uid, _is_due))
        zones = self.pool.vms.options.zones if any(outdated) else ()
        return {*zones, self.failed_zone} - {None}

    @property
    def may_even_out(self):
        """A move takes a boot and a drain, so the zones may have been uneven a while ago."""
        zones = self.unsettled_zones()
        recent = self.last(MOVED_WITHIN) if zones else ()
        return bool(self.failed_zone) or any(is_uneven(each.members, zones) for each in recent)

    def zones_to_even_out(self):
        """Azure counts deallocated and sick VMs in placing a new one, and we cannot choose."""
        since = takewhile(lambda m: not any(map(_is_due, m.members.values())), self.moments[::-1])
        in_the_way = any(each.ill or each.parked for m in since for each in m.members.values())
        return {self.failed_zone} - {None} if in_the_way else self.unsettled_zones()

    def tell(self, event, trusted):
        """Returns the members that the event names."""
        uids = {vm.vm_id for vm in self.pool.all_vms if vm.name in event["Resources"]}
        waits = event["EventStatus"] == "Scheduled"
        due = parsedate_to_datetime(event["NotBefore"]) if waits else self.pool.azure.now
        if known := self.notices.get(event["EventId"]):
            uids, trusted = known.uids, trusted or known.trusted
        self.notices[event["EventId"]] = Notice(event["EventType"], uids, due, trusted)
        return uids

    def notices_of(self, uid):
        """Those in force. One lapses 10 minutes after it was due."""
        since = self.pool.azure.now - 10 * MINUTE - IN_FLIGHT
        return [each for each in self.notices.values() if uid in each.uids and each.due > since]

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
        return any(each.options.spot for each in self.pool.sets) and uid in self.noticed

    def binds(self, term):
        return bool(term) and term[0] + IN_FLIGHT < self.pool.azure.now < term[1] - MINUTE / 2


def is_uneven(members, among):
    zones = Counter(each.zone for each in members.values() if is_well(each))
    return any(zones[zone] + 1 < max(zones.values(), default=0) for zone in among)


def _is_due(member):
    return member.outdated and is_well(member)


def always(moments, uid, test):
    return all(uid in each.members and test(each.members[uid]) for each in moments)


def ever(moments, uid, test):
    return any(uid in each.members and test(each.members[uid]) for each in moments)


def allocated(moment):
    return sum(not each.parked for each in moment.members.values())


def is_mass_failure(moment):
    ill = sum(each.ill and not is_halted(each) for each in moment.members.values())
    came_up = sum((each.ill or each.works) and not each.parked for each in moment.members.values())
    return is_mass(ill, came_up)


def is_mass(ill, size):
    return (ill >= 3 and ill > 0.4 * size) or ill == size > 1


def shows_a_zone_outage(moment, worked, excused=0):
    """Two or more, and three quarters of the zone, are unhealthy, and most others are well."""
    members = [each for each in moment.members.values() if not each.parked]
    zone = next((each.zone for each in members if each.cut_off), None)
    inside = [
        each.ill and not each.out and uid in worked
        for uid, each in moment.members.items()
        if each.zone == zone and not each.parked
    ]
    outside = [is_well(each) for each in members if each.zone != zone]
    return sum(inside) - excused >= max(2, 0.75 * len(inside)) and sum(outside) > len(outside) / 2


def is_held_out(member):
    """It is drained or cordoned, and nothing else has befallen it."""
    return member.drained or (member.out and member.works and not member.doomed)


def is_well(member):
    return member.works and not (member.ill or member.out)


def is_halted(member):
    """It is out of service, and a cancel to its hook would not bring it back."""
    return member.parked or (member.out and not member.drained)


def is_sound(member):
    """It is well, or would be if its hook's drain were called off."""
    return member.works and not (member.ill or is_halted(member))
