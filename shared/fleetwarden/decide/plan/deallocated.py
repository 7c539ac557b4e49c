"""Deleting deallocated VMs that are ours to delete. Each holds quota, and a disk that is billed."""

from collections.abc import Iterator

from fleetwarden.decide.guard import Guard
from fleetwarden.decide.plan.scale_out import is_at_azures_limit
from fleetwarden.decide.pool import warm
from fleetwarden.decide.pool.instances import InstanceStatus
from fleetwarden.decide.pool.status import PoolStatus
from fleetwarden.decide.proposals import Disruption, Purpose
from fleetwarden.decide.sizing.targets import Sizing
from fleetwarden.model.reason import Reason
from fleetwarden.model.repair_policy import Step
from fleetwarden.model.snapshot import Phase


def plan(pool: PoolStatus, sizing: Sizing, guard: Guard) -> Iterator[Reason]:
    idle = [each for each in pool.having(Phase.DEALLOCATED) if not each.busy]
    for each, why in (*_evicted(pool, sizing, idle), *_no_longer_warm(pool, idle)):
        guard.admit(Disruption(Purpose.CLEAR_DEALLOCATED, each, Step.REPLACE, f"it {why}"))
    if kept := sum(i.uid in pool.state.warm and i.uid not in guard.disruptions for i in idle):
        yield Reason(code="warm", text=f"{kept} deallocated VMs are kept warm, to be started first")


def _evicted(
    pool: PoolStatus, sizing: Sizing, idle: list[InstanceStatus]
) -> list[tuple[InstanceStatus, str]]:
    """A person may have deallocated one, so most go only for room. Not those a service saw go."""
    snapshot, repair = pool.snapshot, pool.policy.repair
    if not snapshot.evictable or snapshot.restores_within:
        return []
    replaces = repair.enabled and Step.REPLACE in repair.steps
    for_room = replaces and sizing.scale_out_to > pool.ledger.size and is_at_azures_limit(pool)
    return [(each, "was evicted") for each in idle if for_room or each.uid in pool.state.evicted]


def _no_longer_warm(
    pool: PoolStatus, idle: list[InstanceStatus]
) -> Iterator[tuple[InstanceStatus, str]]:
    places = pool.policy.instances.warm
    for each in (each for each in idle if each.uid in pool.state.warm):
        why = warm.why_outdated(each.instance, pool.policy, pool.state, pool.now)
        # Until a new model is proved, these may be the only good VMs that can be had.
        if why and not (pool.rollout.is_unproved and each.uid not in pool.state.of_failed_model):
            yield each, f"was kept warm, but {why}"
        elif (places := places - 1) < 0:
            yield each, f"was kept warm, but instances.warm is {pool.policy.instances.warm}"
