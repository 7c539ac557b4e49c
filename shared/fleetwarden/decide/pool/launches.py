"""Counts failed launches. While new instances keep failing, the pool grows one at a time."""

from collections.abc import Collection, Sequence
from datetime import datetime

from fleetwarden.decide.pool.backoff import LONGEST_TO_GROW, wait_after
from fleetwarden.decide.pool.instances import InstanceStatus
from fleetwarden.decide.pool.operations import removals
from fleetwarden.model.failure import Cause
from fleetwarden.model.reason import Reason
from fleetwarden.model.snapshot import Health, Phase, Snapshot
from fleetwarden.model.state import NAMED, Overrides, PoolState
from fleetwarden.model.units import MINUTE, show_time

ROUNDS = 2
FIRST_WAIT = 5 * MINUTE


def count_failures(
    before: PoolState,
    state: PoolState,
    instances: Sequence[InstanceStatus],
    one_came_up: bool,
    idle: Collection[str],
    now: datetime,
) -> PoolState:
    if one_came_up:
        return state.but(failed_launches=0, launch_failed=None)
    if are_failing(state) and state.grown and state.grown < (state.launch_failed or now):
        return state  # Our last try has been counted, and further news of it delays no other.

    def just_failed(each: InstanceStatus) -> bool:
        earlier = before.record(each.uid)
        if each.instance.phase is Phase.SERVING:
            return each.record.down and not earlier.down
        return bool(each.record.symptom and not earlier.symptom)

    # Under a broken probe, every launch would look like a failure.
    judged = (each for each in instances if not state.breaker or each.uid in idle)
    failed = [
        i for i in judged if i.health.launched and just_failed(i) and not is_outdated(i, state)
    ]
    # Where Azure had no capacity, the back-off already waits, and the image is not at fault.
    held = state.backoffs.get("grow")
    unallocated = held and held.failure.cause is Cause.ALLOCATION
    if not any(not (unallocated and each.instance.is_off) for each in failed):
        return state
    return state.but(failed_launches=state.failed_launches + 1, launch_failed=now)


def is_outdated(new: InstanceStatus, state: PoolState) -> bool:
    """Whether it has not come up, and is of an earlier model."""
    launched, changed = new.health.launched, state.model_changed
    return bool(launched and changed and (new.instance.created or launched) < changed - MINUTE)


def forgive(state: PoolState, snapshot: Snapshot, fleet: Overrides, now: datetime) -> PoolState:
    """A new model, or a person's `resume` or `scale`, suggests that the cause has been mended."""
    changed = snapshot.model and state.model and snapshot.model != state.model
    state = state.but(
        model=snapshot.model or state.model, model_changed=now if changed else state.model_changed
    )
    if not (failed := state.launch_failed):
        return state
    asked = any(
        at > failed and subject.partition(NAMED)[0] in ("pause", "size", "step")
        for overrides in (state.overrides, fleet)
        for subject, at in overrides.latest.items()
    )
    return state.but(failed_launches=0, launch_failed=None) if changed or asked else state


def count_unjoined(
    snapshot: Snapshot, state: PoolState, now: datetime
) -> tuple[PoolState, list[Reason]]:
    """A service that sizes its pool deletes what never came up, often before we find it sick."""
    if not snapshot.can.steering:
        return state, []
    present = {each.uid for each in snapshot.instances if each.phase is not Phase.DELETING}
    deleted = state.launching.keys() - present - removals(state).keys()
    state = state.but(launching={uid: at for uid, at in state.launching.items() if uid in present})
    if any(not state.record(uid).symptom for uid in deleted):
        state = state.but(failed_launches=state.failed_launches + 1, launch_failed=now)
    elif any(
        each.health is Health.HEALTHY
        and each.created
        and each.created > (state.launch_failed or now)
        for each in snapshot.instances
    ):  # It may have come up between two passes.
        state = state.but(failed_launches=0, launch_failed=None)
    text = "the last new instances never joined the pool"
    reason = Reason(code="never_joined", text=text, alert=are_failing(state))
    return state, [reason] if state.failed_launches else []


def are_failing(state: PoolState) -> bool:
    return state.failed_launches >= ROUNDS


def allowance(
    state: PoolState, instances: Sequence[InstanceStatus], pending: int, now: datetime
) -> tuple[int, Reason]:
    """How many may be launched now, while launches are failing."""
    wait = wait_after(state.failed_launches - ROUNDS + 1, FIRST_WAIT, LONGEST_TO_GROW)
    next_try = (state.launch_failed or now) + wait
    launching = pending or any(
        each.health.launched and each.phase in (Phase.BOOTING, Phase.SERVING) for each in instances
    )
    if launching:
        plan = "waiting to see whether the last one does"
    else:
        plan = f"trying one at {show_time(next_try)}" if now < next_try else "trying one"
    text = f"new instances have failed to come up {state.failed_launches} times in a row; {plan}"
    reason = Reason(code="launch_failing", text=text, alert=True)
    return int(now >= next_try and not launching), reason
