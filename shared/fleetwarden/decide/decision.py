"""One pool's decision: settle the past, count the present, then grow, shrink or wait."""

from dataclasses import dataclass
from datetime import datetime

from fleetwarden.decide import backoff, operations, orders
from fleetwarden.decide.census import Census, take_census
from fleetwarden.decide.coverage import count_heads
from fleetwarden.decide.grow import grow, room
from fleetwarden.decide.shrink import clear_failed, run_clocks, shrink, watch_newborn
from fleetwarden.decide.situation import Move, Situation, wait
from fleetwarden.decide.sizing import size_pool
from fleetwarden.model.action import Action, Grow, Reason, Remove
from fleetwarden.model.failure import Failure
from fleetwarden.model.policy import Policy
from fleetwarden.model.snapshot import Ownership, Phase, Snapshot
from fleetwarden.model.state import Order, PoolState


@dataclass(frozen=True)
class Decision:
    state: PoolState
    """The next state, before any action is recorded in it."""
    reasons: tuple[Reason, ...]
    events: tuple[Reason, ...] = ()
    actions: tuple[Action, ...] = ()
    inspect: tuple[str, ...] = ()
    """If not empty: read these instances more closely, then decide again."""
    census: Census | None = None
    wanted: int | None = None


def decide(
    policy: Policy,
    snapshot: Snapshot | Failure,
    state: PoolState,
    now: datetime,
    fleet_pause: Order | None = None,
) -> Decision:
    if isinstance(snapshot, Failure):
        text = f"the size is unknown, so nothing is changed: {snapshot}"
        unreadable = Reason(code="unreadable", text=text, alert=True)
        return Decision(state.but(surplus_since=None), (unreadable,))

    state, noticed = _notice_other_writers(state, snapshot)
    state, settled = operations.settle(backoff.forgive(state, now), snapshot, now)
    state = watch_newborn(state, snapshot, now)
    census = take_census(policy, snapshot, state, now)
    standing, ended = orders.refresh(state.orders, policy, census, now)
    # While instances are leaving, the gap that a failed growth left cannot be measured.
    measurable = not (state.operations or census.counts[Phase.DELETING])
    unborn = census.unborn if measurable else max(state.unborn, census.unborn)
    state = count_heads(state.but(orders=standing, unborn=unborn), census, now)
    if isinstance(snapshot.ownership, Ownership):
        state = state.but(ownership=snapshot.ownership)
    sizing, state = size_pool(policy, snapshot.readings, state, now)
    state = run_clocks(state, census, sizing, now)

    situation = Situation(policy, snapshot, census, sizing, state, now)
    move = _hands_off(situation, fleet_pause) or _move(situation)
    reasons = (
        *move.reasons,
        *sizing.reasons,
        *operations.describe_open(state, snapshot, now),
        *orders.describe_unbound(standing),
    )
    return Decision(
        state,
        reasons,
        events=(*noticed, *settled, *ended),
        actions=(move.action,) if move.action else (),
        inspect=move.inspect,
        census=census,
        wanted=sizing.wanted(census.size),
    )


def _notice_other_writers(state: PoolState, snapshot: Snapshot) -> tuple[PoolState, list[Reason]]:
    before, after = state.capacity, snapshot.capacity
    state = state.but(capacity=after)
    if before is None:
        return state, []
    actions = [operation.action for operation in state.operations]
    lowest = before - sum(len(each.instances) for each in actions if isinstance(each, Remove))
    highest = max([before, *(each.capacity for each in actions if isinstance(each, Grow))])
    if lowest <= after <= highest:
        return state, []
    text = f"the capacity went from {before} to {after} by an outside write or an eviction"
    return state.but(surplus_since=None), [Reason(code="outside_change", text=text)]


def _hands_off(situation: Situation, fleet_pause: Order | None) -> Move | None:
    """The reasons for which a pool is not touched at all."""
    policy, state = situation.policy, situation.state
    active = policy.mode == "active"
    for what, pause in ("every pool is", fleet_pause), ("this pool is", state.orders.pause):
        if pause and pause.holds(situation.now):
            return wait("paused", f"{what} paused{orders.describe_term(pause)}")
    if state.ownership and state.ownership.rival:
        return wait("other_owner", f"not ours to size: {state.ownership.rival}", alert=active)
    if state.ownership is None and not policy.sole_scaler:
        text = (
            "cannot tell whether an autoscale setting also sizes this pool; grant Monitoring "
            f"Reader on the subscription, or set sole_scaler: true ({situation.snapshot.ownership})"
        )
        return wait("owner_unknown", text, alert=active)
    if mismatch := situation.census.mismatch:
        # The two reads can straddle a change, so one mismatch is no cause for alarm.
        again = any(each.code == "mismatch" for each in state.last.reasons) if state.last else False
        return wait("mismatch", f"{mismatch}; nothing is changed until they agree", alert=again)
    return None


def _move(situation: Situation) -> Move:
    census = situation.census
    if situation.sizing.need > census.size:
        move = grow(situation)
        make_way = room(situation) <= 0
    else:
        move = shrink(situation)
        make_way = census.counts[Phase.SERVING] >= situation.sizing.need
    if make_way and not (move.action or move.inspect):
        clearing = clear_failed(situation)
        move = Move((*clearing.reasons, *move.reasons), clearing.action, clearing.inspect)
    if move.reasons or move.inspect:
        return move
    return wait("steady", f"staying at {census.size}")
