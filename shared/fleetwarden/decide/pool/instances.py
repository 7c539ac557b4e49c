"""Each instance's status: how well it is, and what we are doing to it.

The two are separate, because an instance can be unhealthy and draining at once. `Phase` joins
them into the one word that reports show.
"""

from collections.abc import Mapping
from datetime import datetime
from enum import Enum, auto
from typing import NamedTuple

from fleetwarden.decide.pool.health import Assessment, Condition
from fleetwarden.decide.pool.operations import (
    TAKEN,
    removals,
    removals_of,
    repairs_under_way,
    starts_under_way,
)
from fleetwarden.model.instance_state import DrainStage, InstanceRecord
from fleetwarden.model.policy import Policy
from fleetwarden.model.pool_resource import SERVICE
from fleetwarden.model.repair_policy import Step
from fleetwarden.model.snapshot import Instance, Phase, Snapshot
from fleetwarden.model.state import PoolState
from fleetwarden.model.units import MINUTE

LONGEST_DELETE = 20 * MINUTE
"""The longest terminate notice, and the deletion itself. One that takes longer is stuck."""


class Activity(Enum):
    IDLE = auto()
    STARTING = auto()
    DRAINING = auto()
    DRAINED = auto()
    RESTORING = auto()
    """Its drain was cancelled, and it has not yet confirmed that it serves."""
    REPAIRING = auto()
    DELETING = auto()


_DRAINS = {
    DrainStage.ASKING: Activity.DRAINING,
    DrainStage.DONE: Activity.DRAINED,
    DrainStage.CANCELLING: Activity.RESTORING,
}


class InstanceStatus(NamedTuple):
    instance: Instance
    """As read. Its own `phase` knows nothing of health, notices or our operations."""
    record: InstanceRecord
    phase: Phase
    health: Assessment
    activity: Activity
    protected: bool | None
    """In Azure, or by a request. None until the instance has been inspected."""
    is_new: bool
    """It was just created or started."""
    stuck: bool
    """Its deletion is taking too long."""
    has_no_host: bool
    """Azure found no room for it. In a service it will be deleted, and never started."""

    @property
    def uid(self) -> str:
        return self.instance.uid

    @property
    def name(self) -> str:
        return self.instance.name

    @property
    def busy(self) -> bool:
        """An operation of ours is at work on it."""
        return self.activity in (Activity.REPAIRING, Activity.DELETING)

    @property
    def draining(self) -> bool:
        return self.activity in (Activity.DRAINING, Activity.DRAINED)

    @property
    def may_be_drained(self) -> bool:
        return self.draining or self.activity is Activity.RESTORING

    @property
    def running(self) -> bool:
        """It takes traffic, though it may be about to go."""
        return self.phase in (Phase.SERVING, Phase.LEAVING)

    @property
    def in_order(self) -> bool:
        """Running, with no symptom. Unlike a `healthy` one, it may be new or leaving."""
        return self.running and not self.record.symptom

    @property
    def is_ill(self) -> bool:
        """It has a symptom, and not merely because it is starting."""
        return bool(self.record.symptom and (self.record.down or not self.health.in_grace))

    @property
    def shown(self) -> Phase:
        """For reports. A suspect counts in the size until it is down, but is not called serving."""
        unhealthy = self.record.symptom or self.instance.reads_unhealthy
        return Phase.SICK if self.phase is Phase.SERVING and unhealthy else self.phase

    @property
    def healthy(self) -> bool:
        """It has come up, has no symptom, and is staying."""
        return self.phase is Phase.SERVING and self.health.condition is Condition.HEALTHY

    @property
    def available(self) -> bool:
        """It counts towards `instances.min`, for as long as any drain of it can be cancelled."""
        away = self.busy or self.activity is Activity.RESTORING or self.instance.updating
        # A notice excuses ill health from repair, but does not make the instance serve.
        silent = self.health.reports and self.instance.health is None
        return self.healthy and not (away or silent or self.instance.reads_unhealthy)

    @property
    def disrupted(self) -> bool:
        """It is already out of service, and counts against the disruption budget."""
        return self.busy or self.phase is Phase.DELETING


def instance_key(policy: Policy, text: str) -> str:
    """One spelling for an instance's id, name and resource id, as requests and events give them."""
    pool, (*path, name) = policy.resource, text.rstrip("/").lower().split("/")
    if pool.service or pool.type == SERVICE:  # Each of its scale sets numbers its own VMs.
        scale_set = path[-2] if len(path) > 1 else pool.name.lower()
        return f"{scale_set}_{name}" if name.isdecimal() else name
    suffix = name.removeprefix(f"{pool.name.lower()}_")
    return suffix if suffix.isdecimal() else name


def is_protected(instance: Instance, policy: Policy, state: PoolState) -> bool | None:
    requested = state.overrides.protected
    return bool(requested and instance_key(policy, instance.id) in requested) or instance.protected


def unlisted_drains(snapshot: Snapshot, state: PoolState) -> set[str]:
    """The drained instances that a partial list may be leaving out.

    Those being deleted can make up the number, once the capacity has stopped counting them.
    """
    staying = sum(each.phase is not Phase.DELETING for each in snapshot.instances)
    if not state.drains or staying >= snapshot.capacity:
        return set()
    return state.drains.keys() - {each.uid for each in snapshot.instances} - removals(state).keys()


def statuses(
    policy: Policy,
    snapshot: Snapshot,
    state: PoolState,
    health: Mapping[str, Assessment],
    under_notice: set[str],
    now: datetime,
) -> tuple[InstanceStatus, ...]:
    """`under_notice` are the instances that Azure has said it will remove."""
    removing, repairing = removals(state), repairs_under_way(state, now)
    starting = starts_under_way(state, now)

    def phase_of(instance: Instance, record: InstanceRecord) -> Phase:
        uid = instance.uid
        if instance.phase is Phase.DELETING or removing.get(uid) in TAKEN:
            return Phase.DELETING
        if uid in starting and instance.phase is Phase.DEALLOCATED:
            return Phase.BOOTING
        if uid in repairing:
            return Phase.REPAIRING if record.down else Phase.BOOTING
        starts = bool(health[uid].launched) or instance.is_warming(policy.warm_up, now)
        return _by_health(instance, record, noticed=uid in under_notice, starts=starts)

    def activity_of(uid: str) -> Activity:
        if uid in removing or uid in repairing:
            return Activity.DELETING if uid in removing else Activity.REPAIRING
        if drain := state.drains.get(uid):
            return _DRAINS[drain.stage]
        return Activity.STARTING if uid in starting else Activity.IDLE

    def is_stuck(uid: str, record: InstanceRecord) -> bool:
        """It may have been busy with its start for long before we deleted it."""
        ours = (each.started for each in removals_of(state, uid))
        return now - max([record.busy_since or now, *ours]) >= LONGEST_DELETE

    def status_of(instance: Instance) -> InstanceStatus:
        uid, record = instance.uid, state.record(instance.uid)
        phase, is_new = phase_of(instance, record), uid in state.launching or uid in starting
        may_go = is_new or Step.REPLACE in policy.repair.steps
        return InstanceStatus(
            instance,
            record,
            phase,
            health[uid],
            activity_of(uid),
            is_protected(instance, policy, state),
            is_new,
            stuck=phase is Phase.DELETING and is_stuck(uid, record),
            has_no_host=phase is Phase.FAILED and may_go and not instance.had_a_host,
        )

    return tuple(map(status_of, snapshot.instances))


def _by_health(instance: Instance, record: InstanceRecord, *, noticed: bool, starts: bool) -> Phase:
    phase = instance.phase
    if phase not in (Phase.SERVING, Phase.BOOTING, Phase.UNKNOWN):
        # A deallocated instance has a symptom only if its allocation failed.
        return Phase.FAILED if record.symptom and phase is Phase.DEALLOCATED else phase
    if record.down:
        return Phase.SICK
    if noticed or (record.retiring and phase is Phase.SERVING):
        return Phase.LEAVING
    return Phase.BOOTING if starts and phase is Phase.SERVING else phase
