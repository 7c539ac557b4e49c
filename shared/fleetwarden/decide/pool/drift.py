"""Changes to the pool's size that were not ours, such as a template deployed on a timer.

The first few are undone. After that, each round only churns VMs, so the size is contested: we
alert, and no longer remove what the other writer adds. Demand still grows the pool.
"""

from datetime import datetime

from fleetwarden.model.action import Grow, Lower, Remove, Start, Steer
from fleetwarden.model.capabilities import Removal
from fleetwarden.model.reason import Reason
from fleetwarden.model.snapshot import Phase, Snapshot
from fleetwarden.model.state import PoolState, Stage
from fleetwarden.model.units import HOUR

ROUNDS = 3
WITHIN = 3 * HOUR
GIVE_WAY_FOR = HOUR
SMALLEST = 2
"""A change of one is more likely someone deleting a VM, or Azure repairing one."""


def note_drift(
    state: PoolState, snapshot: Snapshot, now: datetime
) -> tuple[PoolState, int, list[Reason]]:
    """Also returns by how much others have changed the capacity since the last pass."""
    if steering := snapshot.can.steering:  # Its own service changes the capacity all the time.
        change, text = _standby_change(state, steering.standby)
        boots = state.boots.but(least=steering.step_takes)
        state = state.but(standby=steering.standby, boots=boots)
    else:
        change, text = _capacity_change(state, snapshot)
    events = [Reason(code="outside_change", text=text)] if change else []
    state = _count_round(state, snapshot, change, now).but(capacity=snapshot.capacity)
    if steering or not change:
        return state, 0, events
    return state.but(surplus_since=None), change, events


def contested_until(state: PoolState, now: datetime) -> datetime | None:
    if len(state.outside_writes) < ROUNDS:
        return None
    until = max(state.outside_writes) + GIVE_WAY_FOR
    return until if now < until else None


def _capacity_change(state: PoolState, snapshot: Snapshot) -> tuple[int, str]:
    before, after = state.capacity, snapshot.capacity
    if before is None:
        return 0, ""
    actions = [operation.action for operation in state.operations]
    if snapshot.can.removal is Removal.DEALLOCATE:  # Only starts: we never undo what others stop.
        off = sum(each.phase in (Phase.DEALLOCATED, Phase.UNKNOWN) for each in snapshot.instances)
        explained = sum(isinstance(each, Start) for each in actions) + max(0, before - after)
        started = max(0, state.deallocated - off - explained)
        return started, f"something else started {started} of the deallocated instances"
    lowest = before - sum(len(each.instances) for each in actions if isinstance(each, Remove))
    lowest = min([lowest, *(each.capacity for each in actions if isinstance(each, Lower))])
    highest = max([before, *(each.capacity for each in actions if isinstance(each, Grow))])
    text = f"the capacity went from {before} to {after} by an outside write or an eviction"
    return after - max(lowest, min(highest, after)), text


def _standby_change(state: PoolState, standby: int) -> tuple[int, str]:
    expected = standby if state.standby is None else state.standby
    for operation in state.operations:
        if isinstance(ours := operation.action, Steer):
            arrived = operation.stage is Stage.RECORDED and ours.standby == standby
            expected = ours.standby if arrived or operation.stage is Stage.ACCEPTED else expected
    return standby - expected, f"someone else set the standby count from {expected} to {standby}"


def _count_round(state: PoolState, snapshot: Snapshot, change: int, now: datetime) -> PoolState:
    writes = {at: by for at, by in state.outside_writes.items() if now - at < WITHIN + GIVE_WAY_FOR}
    may_be_spot = snapshot.evictable and (change < 0 or snapshot.restores_within)
    if abs(change) >= SMALLEST and not may_be_spot:
        writes = {at: by for at, by in writes.items() if now - at < WITHIN}
        if writes and not (state.written and state.written >= max(writes)):
            del writes[max(writes)]  # We never undid it, so it was no round.
        writes[now] = change
    return state.but(outside_writes=writes)
