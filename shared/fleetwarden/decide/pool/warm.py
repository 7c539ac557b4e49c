"""VMs that scale-in deallocated rather than deleted, to be started before any is created.

Only those that we deallocated are warm. One that a person deallocated is left alone.
"""

from dataclasses import replace
from datetime import datetime

from fleetwarden.decide.pool.operations import READ_LAG
from fleetwarden.model.action import Remove, Start
from fleetwarden.model.capabilities import Removal
from fleetwarden.model.policy import Policy
from fleetwarden.model.reason import Reason
from fleetwarden.model.snapshot import Instance, Phase, Snapshot
from fleetwarden.model.state import PoolState
from fleetwarden.model.units import DAY


def follow(
    policy: Policy, snapshot: Snapshot, state: PoolState, now: datetime
) -> tuple[Snapshot, PoolState, list[Reason]]:
    """One that runs again must come up as a new one does, and gets the same grace."""
    refusal = snapshot.can.no_warm if policy.instances.warm else None
    text = f"instances.warm does nothing: {refusal}"
    expected = snapshot.evictable and policy.resource.service
    remarks = [Reason(code="not_warm", text=text)] if refusal and not expected else []
    parking = _being_deallocated(state)
    if snapshot.can.removal is not Removal.DELETE or not (
        parking or state.warm or state.running_since
    ):
        return snapshot, state, remarks

    phases = {each.uid: each.phase for each in snapshot.instances}
    whole_list = len(phases) >= snapshot.capacity
    warm = {uid: now for uid in parking if phases.get(uid) is Phase.DEALLOCATED} | state.warm
    back = {uid: now for uid in warm.keys() - parking if phases.get(uid) is Phase.SERVING}
    starting = _being_started(state)
    # A late read can still show it running from before.
    back = {uid: at for uid, at in back.items() if uid in starting or now - warm[uid] >= READ_LAG}
    started = {uid: at for uid, at in state.running_since.items() if now - at < DAY} | back
    state = state.but(
        warm={u: at for u, at in warm.items() if u not in back and (u in phases or not whole_list)},
        running_since=started,
        launching=state.launching | back,
    )
    instances = tuple(replace(each, started=started.get(each.uid)) for each in snapshot.instances)
    return replace(snapshot, instances=instances), state, remarks


def places_left(policy: Policy, snapshot: Snapshot, state: PoolState) -> int:
    """None while Azure refuses to deallocate, which must not hold up scale-in."""
    if snapshot.can.no_warm or state.failed_deallocations:
        return 0
    return max(0, policy.instances.warm - len(state.warm.keys() | _being_deallocated(state)))


def why_outdated(instance: Instance, policy: Policy, state: PoolState, now: datetime) -> str | None:
    """A Flexible set does not say which VMs are behind its model, so their age must tell."""
    created = instance.created or now
    if instance.outdated or created < (state.model_changed or created):
        return "is behind the pool's model"
    return "is older than max_age" if policy.max_age and now - created >= policy.max_age else None


def _being_deallocated(state: PoolState) -> set[str]:
    actions = (each.action for each in state.operations)
    return {vm.uid for a in actions if isinstance(a, Remove) and a.parks for vm in a.instances}


def _being_started(state: PoolState) -> set[str]:
    return {each.action.instance.uid for each in state.operations if isinstance(each.action, Start)}
