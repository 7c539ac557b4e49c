"""One pool's decision, stage by stage:

settle operations -> pool status -> desired size -> proposals -> guard -> drain -> actions
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from fleetwarden.decide import rollout, shortage
from fleetwarden.decide.actions import acknowledgements, actions_for, pace
from fleetwarden.decide.drain import drain
from fleetwarden.decide.guard import Guard
from fleetwarden.decide.plan import (
    deallocated,
    due,
    maintenance,
    recycle,
    repair,
    scale_in,
    scale_out,
    standby,
)
from fleetwarden.decide.pool import breaker, lost_state, operations, overrides, zones
from fleetwarden.decide.pool.grouping import grouped
from fleetwarden.decide.pool.instances import InstanceStatus
from fleetwarden.decide.pool.status import PoolStatus, assess
from fleetwarden.decide.proposals import Purpose
from fleetwarden.decide.sizing.boot_time import boot_time
from fleetwarden.decide.sizing.desired import desired_size
from fleetwarden.decide.sizing.figures import moment_of
from fleetwarden.decide.sizing.schedules import in_force
from fleetwarden.decide.sizing.targets import Sizing
from fleetwarden.model.action import Acknowledge, Action, HookCall
from fleetwarden.model.failure import Failure
from fleetwarden.model.policy import Policy
from fleetwarden.model.reason import Reason
from fleetwarden.model.rollout import RolloutReport
from fleetwarden.model.series import Moment
from fleetwarden.model.snapshot import Snapshot
from fleetwarden.model.state import Overrides, PoolState

# In the order in which they draw on the disruption budget.
PLANNERS = (
    scale_out.plan,
    maintenance.plan_unavoidable,
    repair.plan_sick,
    deallocated.plan,
    repair.plan_requested,
    maintenance.plan_early,
    recycle.plan,
    scale_in.plan,
)


@dataclass(frozen=True)
class Decision:
    state: PoolState
    """The next state, before any action is recorded in it."""
    reasons: tuple[Reason, ...] = ()
    events: tuple[Reason, ...] = ()
    actions: tuple[Action, ...] = ()
    calls: tuple[HookCall | Acknowledge, ...] = ()
    """Calls that are safe to repeat, and so need no operation."""
    inspect: tuple[str, ...] = ()
    """If not empty: read these instances more closely, then decide again."""
    pool: PoolStatus | None = None
    wanted: int | None = None
    moment: Moment | None = None
    rollout: RolloutReport | None = None
    members: Mapping[str, "Decision"] = field(default_factory=dict)
    """For a service: the part of each member that was read, by name."""

    @property
    def parts(self) -> Mapping[str, "Decision"]:
        """What is to be done to each member, or to a pool under the empty name."""
        return self.members or {"": self}


def decide_pool(
    policy: Policy,
    snapshot: Snapshot | Failure,
    state: PoolState,
    now: datetime,
    fleet_overrides: Overrides,
) -> Decision:
    if isinstance(snapshot, Failure):
        text = f"the size is unknown, so nothing is changed: {snapshot}"
        unreadable = Reason(code="unreadable", text=text, alert=True)
        lost = lost_state.describe(state.overrides, fleet_overrides)
        return Decision(state.but(surplus_since=None), (unreadable, *lost))

    scheduled = in_force(policy, now, boot_time(policy, state))
    pool = assess(scheduled.policy, snapshot, state, fleet_overrides, now)
    guard = Guard(pool)
    rolling = rollout.follow(pool, [guard])
    (pool,) = rolling.members
    guard.pool = pool = replace(pool, state=pool.state.but(rollout=rolling.rollout))
    if retiring := recycle.mark_retiring(pool, guard):
        pool = pool.with_records(retiring)
        guard = Guard(pool)
    pool = due.note_recycling(pool)
    sizing, sized = desired_size(pool, state, is_ours=guard.is_ours(Purpose.SCALE_OUT))
    guard.pool = replace(pool, state=sized)

    (changes,) = plan_changes([(guard, sizing)])
    if changes.inspect:
        return replace(changes, state=state)
    lead = describe_holds(guard.pool, fleet_overrides)
    return conclude(with_rollout(changes, rolling), guard.pool, sizing, lead, scheduled.reasons)


def with_rollout(changes: Decision, rolling: rollout.Followed) -> Decision:
    reasons, events = (*changes.reasons, *rolling.reasons), (*changes.events, *rolling.events)
    return replace(changes, reasons=reasons, events=events, rollout=rolling.report)


def plan_changes(pools: Sequence[tuple[Guard, Sizing]]) -> list[Decision]:
    """For one pool, or for a service's members. Each planner has had them all before the next."""
    planned: list[list[Reason]] = [[] for _ in pools]
    for plan in PLANNERS:
        for (guard, sizing), reasons in zip(pools, planned, strict=True):
            reasons += plan(guard.pool, sizing, guard)
    uninspected = [guard.recheck() for guard, _ in pools]
    pools[0][0].wait_for_cancels()
    return [
        _carry_out(guard, sizing, reasons, unknown)
        for (guard, sizing), reasons, unknown in zip(pools, planned, uninspected, strict=True)
    ]


def _carry_out(
    guard: Guard, sizing: Sizing, planned: list[Reason], uninspected: list[InstanceStatus]
) -> Decision:
    pool = guard.pool
    if uninspected and not pool.snapshot.inspection_failure:
        return Decision(pool.state, inspect=tuple(each.instance.id for each in uninspected))
    if uninspected:
        text = "no instance is touched while protection and upgrades cannot be checked"
        text += f": {pool.snapshot.inspection_failure}"
        planned.append(Reason(code="inspection_failed", text=text, alert=True))
    steering = list(standby.plan(pool, sizing, guard))
    draining = drain(pool, guard.own_disruptions())
    cleared, held = guard.clear(draining.ready)
    actions, acting = actions_for(guard, cleared, held)
    actions, waiting = pace(pool, actions)
    later = guard.not_to_ask()
    calls = (each for each in draining.calls if each.instance.uid not in later)
    return Decision(
        pool.state.but(drains=draining.drains),
        reasons=(*planned, *grouped(draining.reasons), *acting, *steering, *waiting),
        events=tuple(draining.events),
        actions=tuple(actions),
        calls=(*calls, *acknowledgements(guard, draining, cleared)),
        pool=pool,
        wanted=sizing.wanted(pool.ledger.size),
    )


def describe_holds(pool: PoolStatus, fleet_overrides: Overrides) -> list[Reason]:
    """What stands against the pool as a whole."""
    state = pool.state
    by_zone = bool(state.breaker) and zones.explain_mass_failure(state, pool.instances, pool.now)
    return [
        *lost_state.describe(state.overrides, fleet_overrides),
        *pool.holds.reasons,
        *zones.describe(state, pool.now),
        *([breaker.describe(state.breaker, pool.now, by_zone=by_zone)] if state.breaker else []),
    ]


def conclude(
    changes: Decision,
    pool: PoolStatus,
    sizing: Sizing,
    holds: Sequence[Reason],
    scheduled: Sequence[Reason],
) -> Decision:
    """Puts every reason in order, and says whether the pool is short."""
    leading = [*holds, *changes.reasons]
    if all(each.code == "warm" for each in leading):
        leading.insert(0, Reason(code="steady", text=f"staying at {pool.ledger.size}"))
    reasons = (
        *leading,
        *pool.remarks,
        *scheduled,
        *sizing.reasons,
        *operations.describe_open(pool.state, pool.snapshot, pool.now),
        *overrides.describe_unbound(pool.state.overrides),
    )
    short = shortage.follow(pool, sizing)
    return replace(
        changes,
        state=changes.state.but(shortage=short),
        reasons=(*reasons, *shortage.describe(pool, sizing, short, reasons)),
        events=(*pool.noticed, *changes.events),
        moment=moment_of(pool, sizing),
    )
