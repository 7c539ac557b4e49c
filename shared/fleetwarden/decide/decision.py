"""One pool's decision: settle the past, examine the present, then plan what to change."""

from dataclasses import dataclass
from datetime import datetime

from fleetwarden.decide import (
    abilities,
    backoff,
    boot,
    breaker,
    contest,
    launches,
    loss,
    notices,
    operations,
    orders,
    parking,
    settling,
    shadow,
    steered,
    upkeep,
)
from fleetwarden.decide.census import Census, take_census
from fleetwarden.decide.coverage import count_heads
from fleetwarden.decide.disruption import NeedsInspection, disrupt, start_plan
from fleetwarden.decide.farewell import acknowledgements
from fleetwarden.decide.figures import moment_of
from fleetwarden.decide.grow import plan_growth
from fleetwarden.decide.health import examine
from fleetwarden.decide.permit import permit
from fleetwarden.decide.repair import set_one_aside
from fleetwarden.decide.retire import mark_retiring
from fleetwarden.decide.ruling import apply_rules
from fleetwarden.decide.schedules import in_force
from fleetwarden.decide.shrink import run_clock
from fleetwarden.decide.situation import Situation
from fleetwarden.decide.sizing import size_pool
from fleetwarden.decide.steer import plan_steering
from fleetwarden.model.action import Acknowledge, Action, HookCall, Reason
from fleetwarden.model.failure import Failure
from fleetwarden.model.policy import Policy
from fleetwarden.model.series import Moment
from fleetwarden.model.snapshot import Ownership, Snapshot
from fleetwarden.model.state import Orders, PoolState

_NO_ORDERS = Orders()


@dataclass(frozen=True)
class Decision:
    state: PoolState
    """The next state, before any action is recorded in it."""
    reasons: tuple[Reason, ...] = ()
    events: tuple[Reason, ...] = ()
    actions: tuple[Action, ...] = ()
    errands: tuple[HookCall | Acknowledge, ...] = ()
    """Calls that are safe to repeat, and so need no operation."""
    inspect: tuple[str, ...] = ()
    """If not empty: read these instances more closely, then decide again."""
    census: Census | None = None
    wanted: int | None = None
    moment: Moment | None = None


def decide(
    policy: Policy,
    snapshot: Snapshot | Failure,
    state: PoolState,
    now: datetime,
    fleet_orders: Orders = _NO_ORDERS,
) -> Decision:
    if isinstance(snapshot, Failure):
        text = f"the size is unknown, so nothing is changed: {snapshot}"
        unreadable = Reason(code="unreadable", text=text, alert=True)
        lost = loss.describe(state.orders, fleet_orders)
        return Decision(state.but(surplus_since=None), (unreadable, *lost))

    scheduled = in_force(policy, now, boot.boot_time(policy, state))
    snapshot, reviewed, stopped = parking.review(launches.keep_failed(snapshot, state), state, now)
    snapshot, reviewed, noticed = steered.review(snapshot, reviewed, now)
    policy, remarks = abilities.narrow(scheduled.policy, snapshot)
    situation, events = _assess(policy, snapshot, reviewed, fleet_orders, stopped, now)
    plan = start_plan(situation)
    if situation.permit.size and not snapshot.can.steering:
        plan_growth(situation, plan)
    draining = disrupt(situation, plan)
    if isinstance(draining, NeedsInspection):
        return Decision(state, inspect=draining.ids)
    if situation.permit.size and snapshot.can.steering:
        plan_steering(situation, plan, snapshot.can.steering)
    abilities.pace(situation, plan)

    state, census = situation.state.but(drains=draining.drains), situation.census
    mass_failure = [breaker.describe(state.breaker)] if state.breaker else []
    lost = loss.describe(state.orders, fleet_orders)
    leading = [*lost, *situation.permit.reasons, *mass_failure, *plan.reasons]
    reasons = (
        *(leading or [Reason(code="steady", text=f"staying at {census.size}")]),
        *remarks,
        *scheduled.reasons,
        *situation.sizing.reasons,
        *settling.describe_open(state, snapshot, now),
        *orders.describe_unbound(state.orders),
    )
    return Decision(
        state,
        reasons,
        events=(*noticed, *events, *draining.events),
        actions=tuple(plan.actions),
        errands=(*draining.calls, *acknowledgements(situation, plan, draining)),
        census=census,
        wanted=situation.sizing.wanted(census.size),
        moment=moment_of(situation),
    )


def _assess(
    policy: Policy,
    snapshot: Snapshot,
    before: PoolState,
    fleet_orders: Orders,
    stopped: set[str],
    now: datetime,
) -> tuple[Situation, list[Reason]]:
    """Brings the state up to date. Also returns what was noticed on the way."""
    change, noticed = upkeep.outside_change(before, snapshot)
    state = backoff.forgive(before, now).but(capacity=snapshot.capacity)
    state = contest.note_write(state, snapshot, change, now)
    if change:
        state = state.but(surplus_since=None)
    if isinstance(snapshot.ownership, Ownership):
        state = state.but(ownership=snapshot.ownership)
    state = operations.note_repairs(abilities.note_busy(state, snapshot, now), now)
    state, settled = settling.settle(state, snapshot, now)

    state, summonses = notices.in_force(policy, snapshot, state, now)
    excused = notices.excused(summonses, now) | stopped
    state, patients = examine(policy, snapshot, state, excused, now)
    came_up = any(
        i.uid in before.newborn and i.uid not in state.newborn for i in snapshot.instances
    )
    state = breaker.watch(policy, snapshot, before, state, patients, came_up, now)
    if before.breaker and not state.breaker:
        noticed.append(Reason(code="mass_failure_ended", text="most instances are healthy again"))
    state = launches.count_failures(before, state, patients, came_up, now)
    state = set_one_aside(policy, state, patients, now)

    doomed = notices.doomed(summonses)
    census = take_census(policy, snapshot, state, doomed, now)
    held, ended = orders.refresh(state.orders, policy, census, now)
    state, rebuilt = loss.watch(state.but(orders=held), now)
    permitted = permit(policy, snapshot, state, fleet_orders, census, now)
    unmarked, state = state, mark_retiring(policy, snapshot, state, census, permitted, now)
    if state.cases != unmarked.cases:
        census = take_census(policy, snapshot, state, doomed, now)

    state = count_heads(state.but(unborn=census.unborn_at_most), census, excused, now)
    state = upkeep.keep_up(state, snapshot, census, summonses, change, now)
    sizing, state = size_pool(policy, snapshot, state, now)
    state = state.but(shadow=shadow.follow(policy, snapshot, state, census, sizing, now))
    sizing, state = apply_rules(policy, snapshot, state, census, sizing, permitted, change, now)
    sizing = breaker.with_replacement(state, census, sizing)
    sizing = contest.give_way(state, census, sizing, now) if permitted.size else sizing
    state = state.but(boots=boot.learn(policy, before, state, census, now))
    state = run_clock(state, census, sizing, now)
    situation = Situation(
        policy, snapshot, state, now, permitted, census, sizing, patients, summonses
    )
    return situation, [*noticed, *settled, *ended, *rebuilt]
