"""What stands against changing the pool as a whole. The guard's table says what each one stops."""

from dataclasses import dataclass, field
from datetime import datetime

from fleetwarden.decide.pool import calendars
from fleetwarden.decide.pool.capacity import CapacityLedger
from fleetwarden.decide.pool.operations import READ_LAG
from fleetwarden.decide.pool.request_text import describe_pauses
from fleetwarden.model.policy import Policy
from fleetwarden.model.reason import Reason
from fleetwarden.model.snapshot import Snapshot
from fleetwarden.model.state import Overrides, PoolState
from fleetwarden.model.units import show_duration


@dataclass(frozen=True)
class Holds:
    reasons: tuple[Reason, ...]
    paused: bool = False
    """By a request, or because the pool is stopped or wholly another service's."""
    repair_paused: bool = False
    state_lost: bool = False
    not_ours_to_size: bool = False
    calendar: calendars.Calendar = field(default_factory=calendars.Calendar)


def find_holds(
    policy: Policy,
    snapshot: Snapshot,
    state: PoolState,
    fleet: Overrides,
    ledger: CapacityLedger,
    now: datetime,
) -> Holds:
    repair_pauses = []
    for whose, overrides in ("every pool", fleet), ("this pool", state.overrides):
        pauses = describe_pauses(overrides, whose, now)
        if whole := tuple(each for each in pauses if each.code == "paused"):
            return Holds(whole, paused=True)
        repair_pauses += pauses
    if snapshot.halted:
        return Holds((Reason(code="halted", text=f"left alone: {snapshot.halted}"),), paused=True)

    owner, not_ours = state.ownership, _why_not_ours(policy, snapshot, state)
    reasons = (*repair_pauses, *filter(None, [not_ours]))
    if owner and owner.rival and owner.exclusive:
        return Holds(reasons, paused=True)
    if ledger.unexplained:
        # The two reads can straddle a change, so one mismatch is no cause for alarm.
        again = any(each.code == "mismatch" for each in state.last.reasons) if state.last else False
        text = f"the capacity is {ledger.requested} but {ledger.listed} instances are listed; "
        if ledger.in_flux:
            text += f"nothing is changed until they agree, or stay so for {show_duration(READ_LAG)}"
        else:
            text += "the pool can grow, but nothing is removed until they agree"
        reasons += (Reason(code="mismatch", text=text, alert=again),)
    return Holds(
        reasons,
        repair_paused=bool(repair_pauses),
        state_lost=bool(fleet.lost or state.overrides.lost),
        not_ours_to_size=bool(not_ours),
        calendar=calendars.in_force(policy, now),
    )


def _why_not_ours(policy: Policy, snapshot: Snapshot, state: PoolState) -> Reason | None:
    owner, active = state.ownership, policy.mode == "active"
    if owner and owner.rival:
        return Reason(code="other_owner", text=f"not ours to size: {owner.rival}", alert=active)
    if fixed := snapshot.can.fixed:
        in_bounds = policy.instances.clamp(snapshot.capacity) == snapshot.capacity
        asked = policy.signals or policy.rules or state.overrides.sizes or not in_bounds
        text = f"its size is not changed: {fixed}"
        return Reason(code="fixed_size", text=text, alert=active and bool(asked))
    if owner is None and not policy.sole_scaler:
        text = (
            "cannot tell whether another scaler also sizes this pool, so it is not sized without "
            f"sole_scaler: true ({snapshot.ownership})"
        )
        return Reason(code="owner_unknown", text=text, alert=active)
    return None
