"""Who is sick, and since when.

An instance with a symptom is only a suspect. It is sick once it is past its grace and has had the
symptom for `unhealthy_for`. It is down, and so made up for, from then or from when its metrics show
it idle, and it stays down, through any repair, until it is seen healthy.
"""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from fleetwarden.decide.pool.operations import STUCK_AFTER, removals, repairs_under_way
from fleetwarden.decide.pool.workload import Workload
from fleetwarden.model.instance_state import NO_RECORD, InstanceRecord
from fleetwarden.model.policy import Policy
from fleetwarden.model.reading import SETTLING
from fleetwarden.model.snapshot import Health, Instance, OwnRepairs, Phase, Snapshot
from fleetwarden.model.state import PoolState
from fleetwarden.model.units import HOUR, MINUTE, show_duration

RELAPSE_WITHIN = HOUR
NEW_FOR = 20 * MINUTE
"""An instance first seen older than this may have served while we were not looking."""
MAKE_UP_WITHIN = 8 * MINUTE
"""However long its repair must wait, and whoever's that is, so that demand is served in ten."""
MASS_AT_LEAST = 3
MASS_OVER_SHARE = 0.4
BALANCER_GRACE = 8 * MINUTE
"""A load balancer's readings can be this old, and so from before a repair."""
_NOTHING_KNOWN = PoolState()
_NO_SIGN_OF_LIFE = "it reports no health, and does no work"


class Condition(Enum):
    NEW = auto()
    """It has not come up yet."""
    HEALTHY = auto()
    SUSPECT = auto()
    """It has a symptom, but not for long enough."""
    UNHEALTHY = auto()
    """It is ready for the next step of repair."""
    VERIFYING = auto()
    """It is down and made up for, but no step is due: the last one may yet work."""


class Assessment(NamedTuple):
    condition: Condition
    launched: datetime | None
    """When it was first seen, for as long as it has never come up."""
    reports: bool
    """It has reported its health at some time."""
    in_grace: bool
    left_to_azure: bool
    due: datetime | None = None
    """When its symptom will have lasted long enough for a step of repair."""

    @property
    def sick(self) -> bool:
        return self.condition is Condition.UNHEALTHY


def is_mass_failure(ill: int, members: int) -> bool:
    return (ill >= MASS_AT_LEAST and ill > MASS_OVER_SHARE * members) or ill >= members > 1


def assess_health(
    policy: Policy,
    snapshot: Snapshot,
    state: PoolState,
    excused: set[str],
    workload: Workload,
    now: datetime,
) -> tuple[PoolState, dict[str, Assessment]]:
    """By uid. `excused` instances are being stopped by Azure or by a person."""
    repairing = repairs_under_way(state, now)
    check = _Check(policy, snapshot, state, excused, workload, repairing, removals(state), now)
    # What we know of an instance must outlast a list that skips it.
    known = state if len(snapshot.instances) < snapshot.capacity else _NOTHING_KNOWN
    records, health = dict(known.records), {}
    for instance in snapshot.instances:
        record, health[instance.uid] = check.of(instance)
        records[instance.uid] = _aged(record, now)
    launching = known.launching | {uid: each.launched for uid, each in health.items()}
    state = state.but(
        reporting=known.reporting | {_short(uid): each.reports for uid, each in health.items()},
        records={uid: record for uid, record in records.items() if record is not NO_RECORD},
        launching={uid: launched for uid, launched in launching.items() if launched},
        health_source=snapshot.health_source,
    )
    return _set_one_aside(policy, state, health, now), health


def _set_one_aside(
    policy: Policy, state: PoolState, health: dict[str, Assessment], now: datetime
) -> PoolState:
    """`repair.keep` leaves one sick instance untouched, for a person to look at."""
    if not policy.repair.keep:
        return state
    records = {uid: state.record(uid) for uid in health}
    if any(now < (each.kept_until or now) for each in records.values()):
        return state
    for uid, record in records.items():
        if health[uid].sick and not (record.kept_until or record.is_treated):
            kept = record.but(kept_until=now + policy.repair.keep)
            return state.but(records=state.records | {uid: kept})
    return state


def one_came_back(before: PoolState, snapshot: Snapshot) -> bool:
    """Whether one is healthy that was starting, or not listed, at the last look."""
    return any(
        before.record(each.uid).busy_since or _short(each.uid) not in before.reporting
        for each in snapshot.instances
        if before.observed and each.phase is Phase.SERVING and each.health is Health.HEALTHY
    )


def was_listed(state: PoolState, uid: str) -> bool:
    """On the last pass, or since the list was last whole."""
    return _short(uid) in state.reporting


def count_unlisted(state: PoolState, snapshot: Snapshot) -> int:
    """How many that were listed since the list was last whole are not listed now."""
    return len(state.reporting.keys() - {_short(each.uid) for each in snapshot.instances})


@dataclass(frozen=True)
class _Check:
    policy: Policy
    snapshot: Snapshot
    state: PoolState
    excused: set[str]
    workload: Workload
    repairing: set[str]
    leaving: Collection[str]
    now: datetime

    def of(self, instance: Instance) -> tuple[InstanceRecord, Assessment]:
        uid, repair, now = instance.uid, self.policy.repair, self.now
        record, launched = self._timed(instance), self._launched(instance)
        source_removed = self.state.health_source and not self.snapshot.health_source
        reported = self.state.reporting.get(_short(uid), False) and not source_removed

        symptom = self._symptom(instance, record, reported, launched is not None)
        unproven = symptom is None and record.down and self._is_unreadable(instance)
        if uid in self.leaving or (uid in self.excused and not record.down):
            symptom = None
        elif unproven:
            symptom = record.symptom
        if instance.updating and record.symptom and self.snapshot.own_repairs is OwnRepairs.RUNNING:
            record = record.but(repaired=now)  # Azure's step gets its grace like one of ours.
        starts = (instance.started or instance.created or launched, record.repaired)
        in_grace = any(now - start < self._grace for start in starts if start)
        reports = reported or instance.health in (Health.HEALTHY, Health.UNHEALTHY)
        if not symptom:
            record = record.but(symptom=None, since=None, down=False) if record.symptom else record
            launched = None if self._came_up(instance, in_grace) else launched
            condition = Condition.NEW if launched else Condition.HEALTHY
            return record, Assessment(condition, launched, reports, in_grace, False)

        since = record.since or now
        lasted = now - since
        left = self._is_left_to_azure(instance) or lasted < instance.left_for
        changing = instance.updating and now - (record.busy_since or now) < STUCK_AFTER
        ours = repair.enabled and not (
            in_grace or unproven or left or changing or uid in self.repairing
        )
        sick = ours and lasted >= repair.unhealthy_for
        wait = repair.unhealthy_for if repair.make_up_after is None else repair.make_up_after
        if left or changing:
            wait = MAKE_UP_WITHIN
        overdue = lasted >= min(wait, MAKE_UP_WITHIN) and not in_grace
        # The metrics of one that has only just started may be from before that.
        measured_after = SETTLING + MINUTE if in_grace else MINUTE
        shown = uid in self.workload.idle and not launched and lasted >= measured_after
        down = record.down or sick or (uid not in self.repairing and (overdue or shown))
        waiting = Condition.VERIFYING if down else Condition.SUSPECT
        due = max([since + repair.unhealthy_for, *(at + self._grace for at in starts if at)])
        health = Assessment(
            Condition.UNHEALTHY if sick else waiting, launched, reports, in_grace, left, due
        )
        return record.but(symptom=symptom, since=since, down=down), health

    @cached_property
    def _grace(self) -> timedelta:
        grace = self.policy.grace
        return max(grace, BALANCER_GRACE) if self.policy.health.load_balancer else grace

    def _timed(self, instance: Instance) -> InstanceRecord:
        record = self.state.record(instance.uid)
        busy = instance.updating or instance.phase in (Phase.BOOTING, Phase.DELETING)
        if busy == (record.busy_since is not None):
            return record
        return record.but(busy_since=self.now if busy else None)

    def _launched(self, instance: Instance) -> datetime | None:
        young = self.state.observed and instance.created and self.now - instance.created < NEW_FOR
        new = _short(instance.uid) not in self.state.reporting and (young or instance.never_started)
        return self.state.launching.get(instance.uid, self.now if new else None)

    def _symptom(
        self, instance: Instance, record: InstanceRecord, reported: bool, new: bool
    ) -> str | None:
        phase, longest = instance.phase, self._longest_start(instance)
        if phase is Phase.FAILED or (new and instance.failed and phase is Phase.DEALLOCATED):
            failure = "it failed to come up" if new else "it failed and is not running"
            return instance.symptom or failure
        if phase is Phase.STOPPED:
            return "it is powered off"
        if phase is Phase.BOOTING and self.now - (record.busy_since or self.now) >= longest:
            return f"it has been starting for over {show_duration(longest)}"
        if phase is not Phase.SERVING:
            return None
        if instance.health is Health.UNHEALTHY:
            return instance.symptom or "Azure reports it unhealthy"
        if instance.probe is Health.UNHEALTHY:
            return "it fails its probe"
        if new and Health.HEALTHY not in (instance.health, instance.probe):
            if instance.failed:
                return "it failed to come up"
            if instance.health is None and self._reports_expected:
                return "it has never reported its health"
        return self._silence(instance, record, reported) if instance.health is None else None

    def _silence(self, instance: Instance, record: InstanceRecord, reported: bool) -> str | None:
        """One that has never reported may only lack the extension, so its metrics decide."""
        if reported:
            return "it has stopped reporting its health"
        known = record.symptom == _NO_SIGN_OF_LIFE and instance.uid not in self.workload.working
        idle = instance.uid in self.workload.idle and self._reports_expected and not instance.probe
        return _NO_SIGN_OF_LIFE if known or idle else None

    def _longest_start(self, instance: Instance) -> timedelta:
        """Less for a machine that has not joined, once its pool says that it is made."""
        snapshot, grace = self.snapshot, self.policy.grace
        unjoined = instance.never_started and not (instance.created or snapshot.can.steering)
        return grace if unjoined and not snapshot.updating else max(grace, STUCK_AFTER)

    @cached_property
    def _reports_expected(self) -> bool:
        return self.snapshot.health_source and any(self.state.reporting.values())

    def _is_unreadable(self, instance: Instance) -> bool:
        between = instance.uid in self.repairing or instance.phase in (Phase.BOOTING, Phase.UNKNOWN)
        return between or Health.UNREAD in (instance.health, instance.probe)

    def _came_up(self, instance: Instance, in_grace: bool) -> bool:
        if Health.HEALTHY in (instance.health, instance.probe):
            return True
        health = self.policy.health
        watched = self.snapshot.health_source or health.probe or health.load_balancer
        return instance.phase is Phase.SERVING and not (watched and in_grace)

    def _is_left_to_azure(self, instance: Instance) -> bool:
        """Azure acts on a report of ill health, unless the instance is failed or protected."""
        covered = instance.health is Health.UNHEALTHY and not (
            instance.failed or instance.protected
        )
        return covered and self.snapshot.own_repairs is OwnRepairs.RUNNING


def _short(uid: str) -> str:
    """A third of a GUID is enough to tell one pool's instances apart."""
    return uid if len(uid) != 36 else uid[:6] + uid[-6:]


def _aged(record: InstanceRecord, now: datetime) -> InstanceRecord:
    """Drops what no longer matters, so that a well instance has no record at all."""
    if record is NO_RECORD:
        return record
    if record.spared_until and now >= record.spared_until:
        record = record.but(spared_until=None)
    if record.symptom:
        return record
    if any(now - time < RELAPSE_WITHIN for time in (record.repaired, record.retry_at) if time):
        return record.but(kept_until=None)
    record = InstanceRecord(
        busy_since=record.busy_since, retiring=record.retiring, spared_until=record.spared_until
    )
    return NO_RECORD if record == NO_RECORD else record
