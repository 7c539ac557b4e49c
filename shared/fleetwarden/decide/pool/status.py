"""The pool's status. It is worked out once in a pass, and every later stage reads the same one."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Self

from fleetwarden.decide.pool import (
    backoff,
    breaker,
    drift,
    launches,
    lost_state,
    operations,
    overrides,
    scheduled_events,
    workload,
    zones,
)
from fleetwarden.decide.pool.capacity import (
    CapacityLedger,
    count_capacity,
    note_ended_growths,
    note_never_created,
    note_standstill,
)
from fleetwarden.decide.pool.corrections import correct
from fleetwarden.decide.pool.health import assess_health, is_mass_failure
from fleetwarden.decide.pool.holds import Holds, find_holds
from fleetwarden.decide.pool.instances import InstanceStatus, is_protected, statuses
from fleetwarden.decide.pool.scheduled_events import ActiveEvent
from fleetwarden.decide.pool.workload import Workload
from fleetwarden.model.instance_state import InstanceRecord
from fleetwarden.model.policy import Policy
from fleetwarden.model.reason import Reason
from fleetwarden.model.snapshot import Ownership, Phase, Snapshot
from fleetwarden.model.state import Overrides, PoolState

_NOT_AT_WORK = Phase.BOOTING, Phase.REPAIRING, Phase.FAILED, Phase.STOPPED
"""Not those that are deallocated or deleted: the load that they lately had is now the others'."""


@dataclass(frozen=True)
class PoolStatus:
    policy: Policy
    """As far as this pool can follow it."""
    snapshot: Snapshot
    """Where it has each instance's metrics, its averages are those of the instances at work."""
    state: PoolState
    now: datetime
    instances: tuple[InstanceStatus, ...]
    ledger: CapacityLedger
    holds: Holds
    active_events: list[ActiveEvent]
    workload: Workload
    in_zone_outage: set[str]
    outside_change: int
    """By how much others have changed the capacity since the last pass."""
    remarks: tuple[Reason, ...]
    noticed: tuple[Reason, ...]
    """What is news on this pass."""

    def having(self, phase: Phase) -> list[InstanceStatus]:
        return [each for each in self.instances if each.phase is phase]

    @cached_property
    def healthy(self) -> list[InstanceStatus]:
        return [each for each in self.instances if each.healthy]

    @property
    def working(self) -> int:
        """How many carry load, as far as anything shows."""
        return sum(
            each.uid in self.workload.working
            or not (each.record.symptom or each.health.launched or each.instance.reads_unhealthy)
            for each in self.instances
            if each.instance.is_up and not (each.disrupted or each.may_be_drained)
        )

    @cached_property
    def by_uid(self) -> dict[str, InstanceStatus]:
        return {each.uid: each for each in self.instances}

    def named_by(self, event: ActiveEvent) -> list[InstanceStatus]:
        return [self.by_uid[each.uid] for each in event.instances]

    @property
    def protected_names(self) -> list[str]:
        """A request may also protect one that the list leaves out."""
        listed = (each.name for each in self.instances if each.protected)
        return [*listed, *self.state.overrides.protected]

    @property
    def room(self) -> int:
        return self.ledger.room(self.policy.instances)

    @property
    def breaker(self) -> breaker.State:
        return breaker.state_of(self.state.breaker, self.now)

    def reads_as_mass_failure(self, draining: Sequence[InstanceStatus] = ()) -> bool:
        """By the readings alone: a notice excuses ill health from the breaker, and may be forged.

        A hook may drain by failing the probe, so those about to drain can tip the balance. So can
        those that we know of, and that a partial list leaves out.
        """
        known = min(self.snapshot.capacity, len(self.state.reporting))
        unlisted = max(0, known - len(self.snapshot.instances))
        if self.state.breaker or not (self.active_events or unlisted):
            return False
        (running, ill), drained = self._readings, {each.uid for each in draining}
        suspects = len(ill | drained) + unlisted if ill - drained else len(ill)
        return is_mass_failure(suspects, running + unlisted * bool(ill - drained))

    @cached_property
    def _readings(self) -> tuple[int, set[str]]:
        """How many instances are running, and which of them read as unhealthy."""
        failed_launches = self.workload.idle & self.state.launching.keys()
        listed = (each for each in self.snapshot.instances if each.uid not in failed_launches)
        running = [each for each in listed if each.phase is Phase.SERVING]
        return len(running), {each.uid for each in running if each.reads_unhealthy}

    def with_records(self, changed: Mapping[str, InstanceRecord]) -> Self:
        """For marking instances to be replaced, which takes them out of the pool's size."""
        state = self.state.but(records={**self.state.records, **changed})
        given = self.policy, self.snapshot, state
        health = {each.uid: each.health for each in self.instances}
        under_notice = scheduled_events.to_be_removed(self.active_events)
        instances = statuses(*given, health, under_notice, self.now)
        ledger = count_capacity(*given, instances, under_notice, self.workload, self.now)
        return replace(self, state=state, instances=instances, ledger=ledger)


def assess(
    policy: Policy, snapshot: Snapshot, state: PoolState, fleet: Overrides, now: datetime
) -> PoolStatus:
    policy, floor = _within_capabilities(policy, snapshot)
    snapshot, state, stopped = correct(snapshot, state, now)
    before, unjoined = launches.count_unjoined(snapshot, state, now)

    state, change, drifted = drift.note_drift(backoff.forgive(before, now), snapshot, now)
    if isinstance(snapshot.ownership, Ownership):
        state = state.but(ownership=snapshot.ownership)
    state = state.but(busy_since=(state.busy_since or now) if snapshot.busy else None)
    state, ended, settled = operations.settle(state, snapshot, now)
    state = note_standstill(note_ended_growths(state, ended, snapshot), snapshot, now)

    state, events = scheduled_events.in_force(policy, snapshot, state, now)
    excused = scheduled_events.excused(events, now) | stopped
    under_notice = scheduled_events.to_be_removed(events)
    load = workload.measure(policy, snapshot, state, now)
    state, health = assess_health(policy, snapshot, state, excused, load, now)
    instances = statuses(policy, snapshot, state, health, under_notice, now)
    state, zones_back = zones.advance(state, instances, now)
    in_outage = zones.affected(state, instances, now)

    came_up = any(i.uid in before.launching and not i.health.launched for i in instances)
    given = policy, snapshot, before, state, instances
    state = state.but(breaker=breaker.advance(*given, came_up, load, in_outage, now))
    closed = Reason(code="mass_failure_ended", text="most instances are healthy again")
    recovered = [closed] if before.breaker and not state.breaker else []
    elsewhere = [each for each in instances if each.uid not in in_outage]
    state = launches.forgive(state, snapshot, fleet, now)
    state = launches.count_failures(before, state, elsewhere, came_up, load.idle, now)
    ledger = count_capacity(policy, snapshot, state, instances, under_notice, load, now)

    standing, expired = overrides.refresh(state.overrides, policy, instances, ledger, now)
    if standing.protected.keys() != state.overrides.protected.keys():
        left = state.but(overrides=standing)
        instances = tuple(
            each._replace(protected=is_protected(each.instance, policy, left)) for each in instances
        )
    state, rebuilt = lost_state.watch(state.but(overrides=standing), now)
    # A VM that boots may idle, or may be busy with its own set-up. Neither is demand.
    starting = (i.uid for i in instances if i.phase in _NOT_AT_WORK)
    return PoolStatus(
        policy,
        workload.without(snapshot, set(starting), load.idle),
        note_never_created(state, ledger),
        now,
        instances,
        ledger,
        find_holds(policy, snapshot, state, fleet, ledger, now),
        events,
        load,
        in_outage,
        change,
        remarks=(*(Reason(**asdict(each)) for each in snapshot.remarks), *unjoined, *floor),
        noticed=(*drifted, *recovered, *zones_back, *settled, *expired, *rebuilt),
    )


def _within_capabilities(policy: Policy, snapshot: Snapshot) -> tuple[Policy, list[Reason]]:
    can, limits, reasons = snapshot.can, policy.instances, []
    if can.floor > limits.min:
        text = f"the pool itself needs at least {can.floor}, which outranks instances.min"
        over = can.floor > limits.max
        reasons.append(Reason(code="pool_floor", text=text + " and max" * over, alert=over))
        policy = policy.but(instances=limits.but(min=can.floor, max=max(limits.max, can.floor)))
    steps = tuple(step for step in policy.repair.steps if step in can.steps)
    if steps != policy.repair.steps:
        policy = policy.but(repair=policy.repair.but(steps=steps))
    if can.drain:
        terms = policy.drain.model_dump(exclude_unset=True) if policy.drain else {}
        policy = policy.but(drain=can.drain.but(**terms))
    elif policy.drain and not policy.drain.url:
        policy = policy.but(drain=None)
    return policy, reasons
