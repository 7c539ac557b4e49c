"""How large a pool truly is.

Azure's capacity counts instances that do no work, its list can be late or partial, and neither
shows a write at once. The census joins both with our own open operations.
"""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from fleetwarden.decide.operations import READ_LAG, unseen_growth
from fleetwarden.model.action import Grow, Remove
from fleetwarden.model.policy import Policy
from fleetwarden.model.snapshot import Instance, Phase, Snapshot
from fleetwarden.model.state import PoolState, Stage

# Azure does not say how many spares it builds. Half the capacity again is surely a bad read.
MAX_OVERPROVISION = 0.5
MIN_OVERPROVISION = 2

_TAKEN = (Stage.ACCEPTED, Stage.FINISHED)


@dataclass(frozen=True)
class Census:
    instances: tuple[Instance, ...]
    counts: Counter[Phase]
    arriving: int
    """Asked for, and not listed yet."""
    extra: int
    """Listed beyond the capacity, such as overprovisioned and surge instances."""
    unborn: int
    """Capacity that a failed growth left with no instance."""
    mismatch: str | None
    """Set when nothing explains the gap between the capacity and the list."""

    @property
    def size(self) -> int:
        """Instances that are serving, or may soon be."""
        listed = sum(self.counts[phase] for phase in (Phase.SERVING, Phase.BOOTING, Phase.UNKNOWN))
        return max(0, listed + self.arriving - self.extra)

    @property
    def allocated(self) -> int:
        return len(self.instances) - self.counts[Phase.DEALLOCATED]

    def having(self, phase: Phase) -> list[Instance]:
        return [instance for instance in self.instances if instance.phase is phase]


def take_census(policy: Policy, snapshot: Snapshot, state: PoolState, now: datetime) -> Census:
    growths = [
        op
        for op in state.operations
        if isinstance(op.action, Grow) and op.stage is not Stage.MISSING
    ]
    removals = {
        member.uid: operation.stage
        for operation in state.operations
        if isinstance(operation.action, Remove)
        for member in operation.action.instances
    }
    instances = tuple(
        _as_it_stands(
            instance, removals.get(instance.uid), instance.uid in state.newborn, policy.warm_up, now
        )
        for instance in snapshot.instances
    )
    counts = Counter(instance.phase for instance in instances)
    listed, capacity = len(instances), snapshot.capacity

    departed = len(removals.keys() - {instance.uid for instance in instances})
    missing = max(0, capacity - listed - departed)
    growth_failed = bool(growths) and growths[-1].stage is Stage.FAILED
    unborn = missing if growth_failed else min(missing, state.unborn)
    if growths and growths[-1].stage in _TAKEN:
        unborn = 0
    unseen = max((unseen_growth(growth, snapshot) for growth in growths), default=0)
    extra = max(0, listed - counts[Phase.DELETING] - capacity)

    spares = max(MIN_OVERPROVISION, capacity * MAX_OVERPROVISION) if snapshot.overprovisions else 0
    too_few = missing > unborn and not (growths or snapshot.updating)
    too_many = extra > spares and not (snapshot.upgrading or unseen)
    mismatch = f"the capacity is {capacity} but {listed} instances are listed"
    census = Census(
        instances,
        counts,
        arriving=missing - unborn + (0 if growth_failed else unseen),
        extra=extra,
        unborn=unborn,
        mismatch=mismatch if too_few or too_many else None,
    )
    # Instances on their way out can hide, in the counts, ones that are not listed yet.
    if growths and (removals or counts[Phase.DELETING]) and not growth_failed:
        latest = growths[-1]
        if isinstance(latest.action, Grow) and now - latest.started < READ_LAG:
            hidden = max(0, latest.action.size - census.size)
            return replace(census, arriving=census.arriving + hidden)
    return census


def _as_it_stands(
    instance: Instance, removal: Stage | None, newborn: bool, warm_up: timedelta, now: datetime
) -> Instance:
    if removal in _TAKEN:
        return replace(instance, phase=Phase.DELETING)
    if newborn and instance.failed and instance.phase is Phase.DEALLOCATED:
        return replace(instance, phase=Phase.FAILED)  # As a failed allocation leaves it.
    cold = warm_up and instance.created and now - instance.created < warm_up
    if cold and instance.phase is Phase.SERVING:
        return replace(instance, phase=Phase.BOOTING)
    return instance
