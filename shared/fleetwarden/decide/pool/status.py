"""The pool's status. It is worked out once in a pass, and every later stage reads the same one."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import NamedTuple, Self

from fleetwarden.decide.pool import (
    backoff,
    breaker,
    drift,
    launches,
    lost_state,
    operations,
    overrides,
    scheduled_events,
    warm,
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
from fleetwarden.model.rollout import RolloutStage
from fleetwarden.model.snapshot import Ownership, Phase, Snapshot
from fleetwarden.model.state import Overrides, PoolState

_NOT_AT_WORK = Phase.BOOTING, Phase.REPAIRING, Phase.FAILED, Phase.STOPPED
"""Not those that are deallocated or deleted: the load that they lately had is now the others'."""


class RolloutTerms(NamedTuple):
    """What a rollout lets a pool's planners do."""

    stage: RolloutStage
    may_replace: bool = False
    """Whether recycling may take an instance that serves."""
    wave: int = 0
    """The most replacements to begin at once."""
    canaries_to_add: int = 0
    standing_aside: int = 0
    """How many old instances make way for canaries."""
    canaries: frozenset[str] = frozenset()
    goes_first: frozenset[str] = frozenset()
    """Both by uid. Scale-in spares the former, and prefers the latter."""
    failed: frozenset[str] = frozenset()
    """By uid, new instances that failed after the stop. Those that caused it stay, as evidence."""

    @property
    def is_unproved(self) -> bool:
        return self.stage is not RolloutStage.WAVES


NO_ROLLOUT = RolloutTerms(RolloutStage.WAVES, may_replace=True, wave=sys.maxsize)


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
    weight: int = 1
    """In a service, each of its VMs does the work of this many."""
    unread: int = 0
    """For a service: the weight that last served in the members that cannot be read."""
    rollout: RolloutTerms = NO_ROLLOUT

    def having(self, phase: Phase) -> list[InstanceStatus]:
        return [each for each in self.instances if each.phase is phase]

    @cached_property
    def healthy(self) -> list[InstanceStatus]:
        return [each for each in self.instances if each.healthy]

    @property
    def working(self) -> int:
        """How many carry load, as far as anything shows."""
        return self.unread + sum(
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
        those that a partial list leaves out, or whose health could not be read.
        """
        known = min(self.snapshot.capacity - self.state.never_created, len(self.state.reporting))
        unlisted = max(0, known - len(self.snapshot.instances))
        if self.state.breaker or not (self.active_events or unlisted):
            return False
        (running, ill, unread), drained = self._readings, {each.uid for each in draining}
        suspects = len(ill | drained | unread) + unlisted if ill - drained else len(ill)
        return is_mass_failure(suspects, running + unlisted * bool(ill - drained))

    @cached_property
    def _readings(self) -> tuple[int, set[str], set[str]]:
        """How many instances are running, which of them read as unhealthy, and which are unread."""
        explained = {
            *(self.workload.idle & self.state.launching.keys()),
            *self.state.of_failed_model,
        }
        listed = (each for each in self.snapshot.instances if each.uid not in explained)
        running = [each for each in listed if each.phase is Phase.SERVING]
        ill = {each.uid for each in running if each.reads_unhealthy}
        return len(running), ill, {each.uid for each in running if each.is_unread}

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
    draft = Draft.begin(policy, snapshot, state, now)
    draft.believe_notices()
    draft.judge_health(workload.measure(draft.policy, draft.snapshot, draft.state, now))
    draft.judge_outages()
    draft.count(fleet)
    draft.refresh_requests()
    return draft.finish(fleet)


@dataclass
class Draft:
    """A status in the making. A service takes some of these steps for all its members at once."""

    policy: Policy
    snapshot: Snapshot
    before: PoolState
    state: PoolState
    now: datetime
    events: list[ActiveEvent]
    stopped: set[str] = field(default_factory=set)
    """The instances that someone else stopped."""
    outside_change: int = 0
    remarks: list[Reason] = field(default_factory=list)
    noticed: list[Reason] = field(default_factory=list)
    load: Workload = field(default_factory=Workload)
    instances: tuple[InstanceStatus, ...] = ()
    ledger: CapacityLedger = field(init=False)

    @classmethod
    def begin(cls, policy: Policy, snapshot: Snapshot, state: PoolState, now: datetime) -> Self:
        """Holds the read against what we remember, and settles our operations."""
        policy, floor = _within_capabilities(policy, snapshot)
        snapshot, state, stopped = correct(snapshot, state, now)
        snapshot, state, not_warm = warm.follow(policy, snapshot, state, now)
        before, unjoined = launches.count_unjoined(snapshot, state, now)

        state, change, drifted = drift.note_drift(backoff.forgive(before, now), snapshot, now)
        if isinstance(snapshot.ownership, Ownership):
            state = state.but(ownership=snapshot.ownership)
        state = state.but(busy_since=(state.busy_since or now) if snapshot.busy else None)
        state, ended, settled = operations.settle(state, snapshot, now)
        state = note_standstill(note_ended_growths(state, ended, snapshot), before, snapshot, now)
        state, events = scheduled_events.in_force(policy, snapshot, state, now)
        remarks = [*(Reason(**asdict(each)) for each in snapshot.remarks), *unjoined, *floor]
        news = [*remarks, *not_warm], [*drifted, *settled]
        return cls(policy, snapshot, before, state, now, events, stopped, change, *news)

    def believe_notices(self) -> None:
        given = self.policy, self.snapshot, self.state
        self.events = scheduled_events.believed(*given, self.events, self.now)

    def judge_health(self, load: Workload) -> None:
        given, now = (self.policy, self.snapshot), self.now
        excused = scheduled_events.excused(self.events, now) | self.stopped
        self.state, health = assess_health(*given, self.state, excused, load, now)
        self.instances = statuses(*given, self.state, health, self._under_notice, now)
        self.load = load

    def judge_outages(self) -> None:
        """Of a zone, and of most of the pool."""
        self.state, zones_back = zones.advance(self.state, self.instances, self.now)
        given = self.policy, self.snapshot, self.before, self.state, self.instances
        advanced = breaker.advance(*given, self._came_up, self.load, self._in_outage, self.now)
        self.state = self.state.but(breaker=advanced)
        if self.before.breaker and not advanced:
            text = "most instances are healthy again"
            self.noticed.append(Reason(code="mass_failure_ended", text=text))
        self.noticed += zones_back

    def count(self, fleet: Overrides) -> None:
        """Failed launches, and the pool's size."""
        in_outage, now = self._in_outage, self.now
        elsewhere = [each for each in self.instances if each.uid not in in_outage]
        state = launches.forgive(self.state, self.snapshot, fleet, now)
        seen = elsewhere, self._came_up, self.load.idle
        self.state = launches.count_failures(self.before, state, *seen, now)
        given = self.policy, self.snapshot, self.state, self.instances
        self.ledger = count_capacity(*given, self._under_notice, self.load, now)

    def refresh_requests(self) -> None:
        given = self.policy, self.instances, self.ledger, self.now
        standing, expired = overrides.refresh(self.state.overrides, *given)
        watched, rebuilt = lost_state.watch(self.state.but(overrides=standing), self.now)
        self.take_requests(watched.overrides)
        self.noticed += (*expired, *rebuilt)

    def take_requests(self, standing: Overrides) -> None:
        changed = standing.protected.keys() != self.state.overrides.protected.keys()
        self.state = self.state.but(overrides=standing)
        if changed:
            self.instances = tuple(
                each._replace(protected=is_protected(each.instance, self.policy, self.state))
                for each in self.instances
            )

    def finish(self, fleet: Overrides) -> PoolStatus:
        return PoolStatus(
            self.policy,
            workload.without(self.snapshot, self._starting, self.load.idle),
            note_never_created(self.state, self.ledger),
            self.now,
            self.instances,
            self.ledger,
            find_holds(self.policy, self.snapshot, self.state, fleet, self.ledger, self.now),
            self.events,
            self.load,
            self._in_outage,
            self.outside_change,
            tuple(self.remarks),
            tuple(self.noticed),
        )

    @property
    def not_at_work(self) -> set[str]:
        return self._starting | self.load.idle

    @property
    def _starting(self) -> set[str]:
        """A VM that boots may idle, or may be busy with its own set-up. Neither is demand."""
        return {each.uid for each in self.instances if each.phase in _NOT_AT_WORK}

    @property
    def _under_notice(self) -> set[str]:
        return scheduled_events.to_be_removed(self.events)

    @property
    def _in_outage(self) -> set[str]:
        return zones.affected(self.state, self.instances, self.now)

    @property
    def _came_up(self) -> bool:
        launching = self.before.launching
        return any(each.uid in launching and not each.health.launched for each in self.instances)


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
