"""How large a pool truly is.

Azure's capacity counts instances that do no work, its list can be late or partial, and neither
shows a write at once. The ledger joins both with our own open operations.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

from fleetwarden.decide.pool import launches, zones
from fleetwarden.decide.pool.health import count_unlisted
from fleetwarden.decide.pool.instances import InstanceStatus
from fleetwarden.decide.pool.operations import READ_LAG, TAKEN, UNANSWERED, removals, unseen_growth
from fleetwarden.decide.pool.workload import Workload
from fleetwarden.model.action import Grow, Lower
from fleetwarden.model.policy import Limits, Policy
from fleetwarden.model.snapshot import Phase, Snapshot
from fleetwarden.model.state import Operation, PoolState, Stage, Standstill
from fleetwarden.model.units import HOUR, MINUTE

# Azure does not say how many it overprovisions. Half the capacity again is surely a bad read.
MAX_OVERPROVISION = 0.5
MIN_OVERPROVISION = 2
WATCHED_WITHIN = 3 * MINUTE
LEFT_OUT_FOR = HOUR
"""Beside capacity that was never filled, a VM that stays unlisted this long is taken to be gone."""

_ILL = (Phase.SICK, Phase.REPAIRING, Phase.FAILED, Phase.STOPPED)


@dataclass(frozen=True)
class CapacityLedger:
    requested: int
    """Azure's capacity."""
    counts: Counter[Phase]
    """Of the instances that are listed."""
    pending: int
    """Asked for, and not listed yet."""
    never_created: int
    """Capacity that a failed scale-out left with no instance."""
    overprovisioned: int
    """Listed beyond the capacity."""
    temporary: int
    """Those of them that our scale-out or an upgrade explains, and that Azure will delete."""
    unexplained: int
    """The gap between the capacity and the list, if nothing explains it. That is a mismatch."""
    write_above: int | None
    """Set once a mismatch has stood still, and so is no late read. The list is then believed."""
    lost: int
    """Instances that we did not choose to lose, and so make up for."""
    suspect: int
    """Sick instances that are not made up for, because the breaker is open."""
    unproven: int
    """Those of them that no metric shows to be at work, but for the next."""
    unproven_new: int
    """Those that we added meanwhile, and of which neither health nor metrics tell anything."""
    hopeless: int
    """Booting, but in a zone that is down, or overdue and of a model that has been replaced."""
    uncounted: int = 0
    """On their way out, and the capacity may have stopped counting them."""
    in_members: int | None = None
    """For a service: the room that its members take, each by its own worst case."""

    @property
    def in_flux(self) -> bool:
        return bool(self.unexplained) and self.write_above is None

    @property
    def listed(self) -> int:
        return self.counts.total()

    @property
    def deleting(self) -> int:
        return self.counts[Phase.DELETING]

    @property
    def deallocated(self) -> int:
        return self.counts[Phase.DEALLOCATED]

    @property
    def allocated(self) -> int:
        return self.listed - self.deallocated

    @property
    def size(self) -> int:
        """Instances that are serving, or may soon be."""
        listed = sum(self.counts[phase] for phase in (Phase.SERVING, Phase.BOOTING, Phase.UNKNOWN))
        return max(0, listed + self.suspect + self.pending - self.overprovisioned - self.hopeless)

    def room(self, limits: Limits) -> int:
        """How many more instances fit under the maximum and its surge."""
        most = limits.max + limits.surge
        if self.in_members is None and self.requested - self.deallocated > most:
            return 0  # Even the present capacity, written again, could pass the maximum.
        return most - self.occupied

    @property
    def occupied(self) -> int:
        """How many count against the maximum."""
        if self.in_members is not None:
            return self.in_members
        by_list = self.allocated - self.temporary + self.pending
        by_capacity = self.requested - self.never_created - self.deallocated + self.uncounted
        if self.write_above is not None:  # Azure may not count the strays, and make as many more.
            by_list += max(0, self.listed - self.requested)
        return max(by_list, by_capacity)

    @property
    def least_growth(self) -> int:
        """In a mismatch the capacity must rise, which also asks for all that was never created."""
        if self.write_above is None:
            return 1
        return self.never_created + max(1, self.write_above + 1 - max(self.requested, self.listed))

    def capacity_after(self, adding: int) -> int:
        """Never a lower one: Azure would delete instances of its own choosing."""
        if self.write_above is not None:
            return max(self.requested, self.listed) - self.never_created + adding
        return max(self.requested, self.requested - self.never_created + adding)


def count_capacity(
    policy: Policy,
    snapshot: Snapshot,
    state: PoolState,
    instances: Sequence[InstanceStatus],
    under_notice: set[str],
    workload: Workload,
    now: datetime,
) -> CapacityLedger:
    growths = [
        op
        for op in state.operations
        if isinstance(op.action, Grow) and op.stage is not Stage.MISSING
    ]
    removing, counts = removals(state), Counter(each.phase for each in instances)
    listed, capacity = len(instances), snapshot.capacity

    gone = len(removing.keys() - {each.uid for each in instances})
    missing = max(0, capacity - listed - gone)
    growth_failed = bool(growths) and growths[-1].stage is Stage.FAILED
    never_created = missing if growth_failed else min(missing, state.never_created)
    if growths and growths[-1].stage in TAKEN:
        never_created = 0
    never_created = max(0, min(never_created, capacity - listed - _left_out(snapshot, state)))
    unseen = max((unseen_growth(growth, snapshot) for growth in growths), default=0)
    extra = max(0, listed - counts[Phase.DELETING] - capacity)

    usual = max(MIN_OVERPROVISION, capacity * MAX_OVERPROVISION) if snapshot.overprovisions else 0
    lowering = any(isinstance(each.action, Lower) for each in state.operations)
    too_few = 0 if growths or snapshot.updating else missing - never_created
    too_many = extra if extra > usual and not (snapshot.upgrading or unseen or lowering) else 0
    still = state.standstill and now - state.standstill.since >= READ_LAG
    lasting = bool(still and too_few + too_many)
    if lasting:
        missing, extra = never_created, 0
    ill = [each for each in instances if each.phase in _ILL]
    suspect, unproven, unproven_new = _suspects(state, ill, workload)
    # With repair off, only demand or the minimum replaces a sick instance.
    replaces = policy.repair.enabled or policy.signals or policy.rules
    evicted = sum(
        each.phase is Phase.DELETING and each.uid in under_notice and each.uid not in removing
        for each in instances
    )
    # Beyond the capacity, one under notice may be waiting out someone else's scale-in.
    named = removing.keys() | (under_notice if listed > capacity else set())
    going = sum(each.phase is Phase.DELETING or each.uid in named for each in instances)
    ledger = CapacityLedger(
        capacity,
        counts,
        pending=missing - never_created + (0 if growth_failed else unseen),
        never_created=never_created,
        overprovisioned=extra,
        temporary=extra if growths or snapshot.upgrading else 0,
        unexplained=too_few + too_many,
        write_above=max(capacity, listed, state.agreed) if lasting else None,
        lost=(len(ill) if replaces else 0) + counts[Phase.LEAVING] + evicted,
        suspect=suspect,
        unproven=unproven,
        unproven_new=unproven_new,
        hopeless=sum(_is_hopeless(each, policy, state, now) for each in instances),
        uncounted=going if capacity != listed or growth_failed else 0,
    )
    # Instances on their way out can hide, in the counts, new ones that are not listed yet.
    if growths and (removing or ledger.deleting) and not growth_failed:
        latest = growths[-1]
        if isinstance(latest.action, Grow) and now - latest.started < READ_LAG:
            hidden = max(0, latest.action.size - ledger.size)
            return replace(ledger, pending=ledger.pending + hidden, uncounted=going)
    return ledger


def _left_out(snapshot: Snapshot, state: PoolState) -> int:
    """How many that Azure had made are no longer listed, though the capacity still counts them."""
    lowered = state.standstill.lowered if state.standstill else None
    if lowered is None or snapshot.overprovisions:  # Spares go with no change of capacity.
        return 0
    # Azure may drop from the list one that it failed to make, but not once it has shown it failed.
    unlisted = state.launching.keys() - {each.uid for each in snapshot.instances}
    new = sum(not state.record(uid).symptom for uid in unlisted)
    return max(0, count_unlisted(state, snapshot) - max(lowered, new))


def _is_hopeless(each: InstanceStatus, policy: Policy, state: PoolState, now: datetime) -> bool:
    if each.phase is not Phase.BOOTING:
        return False
    overdue = now - (each.health.launched or now) >= policy.repair.grace
    return each.instance.zone in zones.down(state) or (
        overdue and launches.is_outdated(each, state)
    )


class Unhealthy(NamedTuple):
    """The ill instances of a mass failure, by what else is known of them."""

    total: int
    """But for launches that plainly failed."""
    working: int
    unknown: int
    added: int
    """Those of the unknown that have never come up."""

    @property
    def dead(self) -> int:
        return max(0, self.total - self.working - self.unknown)


def count_unhealthy(
    state: PoolState, instances: Sequence[InstanceStatus], workload: Workload
) -> Unhealthy:
    ill, down = [each for each in instances if each.phase in _ILL], zones.down(state)
    unknown = [
        each
        for each in ill
        if not (each.uid in workload.working or each.uid in workload.idle)
        if not (each.instance.is_off or each.instance.zone in down)
    ]
    failed_launches = sum(
        bool(i.health.launched and (i.instance.is_off or i.uid in workload.idle)) for i in ill
    )
    return Unhealthy(
        total=len(ill) - failed_launches,
        working=sum(each.uid in workload.working for each in ill),
        unknown=len(unknown),
        added=sum(bool(each.health.launched) for each in unknown),
    )


def _suspects(
    state: PoolState, ill: list[InstanceStatus], workload: Workload
) -> tuple[int, int, int]:
    """In a mass failure, health reports alone buy one budget's worth. Other evidence buys all."""
    if not (breaker := state.breaker) or breaker.trusted_since:
        return 0, 0, 0
    known = count_unhealthy(state, ill, workload)
    suspect = max(0, min(known.total - breaker.make_up, known.working + known.unknown))
    # Under a broken probe, those that we add look unhealthy too, and must not be added for again.
    unknown = max(0, suspect - known.working)
    return suspect, max(0, unknown - known.added), min(unknown, known.added)


def note_standstill(
    state: PoolState, before: PoolState, snapshot: Snapshot, now: datetime
) -> PoolState:
    capacity, listed, last = snapshot.capacity, len(snapshot.instances), state.standstill
    if capacity == listed:
        return state.but(standstill=None, agreed=capacity)
    lowered = _lowered(before, snapshot, now)
    if last and (last.capacity, last.listed) == (capacity, listed):
        if state.never_created and capacity > listed and now - last.since >= LEFT_OUT_FOR:
            gone = last.but(lowered=count_unlisted(state, snapshot))
            return state.but(standstill=gone, never_created=capacity - listed)
        state = state.but(standstill=last.but(lowered=lowered))
        # Someone else's growth has failed, and left capacity with no instance.
        failed = snapshot.failed and capacity > listed and now - last.since >= READ_LAG
        return state.but(never_created=capacity - listed) if failed else state
    if last and listed > last.listed:  # Those that a fall seemed to explain may be listed again.
        deleting = sum(each.phase is Phase.DELETING for each in snapshot.instances)
        lowered = min(lowered, count_unlisted(before, snapshot) + deleting)
    anew = Standstill(since=now, capacity=capacity, listed=listed, lowered=lowered)
    return state.but(standstill=anew)


def _lowered(before: PoolState, snapshot: Snapshot, now: datetime) -> int:
    """A rise can hide a fall. Where that may have happened, all that are unlisted have gone."""
    sent = (each.action for each in before.operations if each.started == before.observed)
    expected = max([before.capacity or 0, *(a.capacity for a in sent if isinstance(a, Grow))])
    so_far = before.standstill.lowered if before.standstill else 0
    was_watched = before.observed and now - before.observed <= WATCHED_WITHIN
    if so_far is None or not was_watched or (snapshot.evictable and snapshot.capacity > expected):
        return count_unlisted(before, snapshot)
    # Our delete may have lowered it earlier, while unfilled capacity made the two seem to agree.
    deleted = removals(before).keys() - {each.uid for each in snapshot.instances}
    return so_far + max(0 if before.standstill else len(deleted), expected - snapshot.capacity)


def note_ended_growths(state: PoolState, ended: list[Operation], snapshot: Snapshot) -> PoolState:
    """Remembers the gap that a failed scale-out left, so that it is not taken for a mismatch."""
    gap = max(0, snapshot.capacity - len(snapshot.instances))
    for operation in ended:
        if not isinstance(operation.action, Grow):
            continue
        if operation.stage not in UNANSWERED:
            # After a scale-out that succeeded, the same gap is a partial list.
            failed = operation.stage is Stage.FAILED or snapshot.failed
            state = state.but(never_created=gap if failed else 0)
        elif snapshot.failed:
            # An eviction since then can lower the capacity, and so hide that it was written.
            state = state.but(never_created=min(gap, state.never_created + operation.action.count))
    return state


def note_never_created(state: PoolState, ledger: CapacityLedger) -> PoolState:
    """The gap cannot be measured while instances come or go, so the larger figure is kept."""
    earlier = state.never_created if state.operations or ledger.deleting else 0
    return state.but(never_created=max(earlier, ledger.never_created))
