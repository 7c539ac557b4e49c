"""One pool's decision, stage by stage:

settle operations -> pool status -> desired size -> proposals -> guard -> drain -> actions
"""

from dataclasses import dataclass, replace
from datetime import datetime

from fleetwarden.decide import shortage
from fleetwarden.decide.actions import acknowledgements, actions_for, pace
from fleetwarden.decide.drain import drain
from fleetwarden.decide.guard import Guard
from fleetwarden.decide.plan import maintenance, recycle, repair, scale_in, scale_out, standby
from fleetwarden.decide.pool import breaker, lost_state, operations, overrides, zones
from fleetwarden.decide.pool.status import PoolStatus, assess
from fleetwarden.decide.proposals import Purpose
from fleetwarden.decide.sizing.boot_time import boot_time
from fleetwarden.decide.sizing.desired import desired_size
from fleetwarden.decide.sizing.figures import moment_of
from fleetwarden.decide.sizing.schedules import in_force
from fleetwarden.model.action import Acknowledge, Action, HookCall
from fleetwarden.model.failure import Failure
from fleetwarden.model.policy import Policy
from fleetwarden.model.reason import Reason
from fleetwarden.model.series import Moment
from fleetwarden.model.snapshot import Snapshot
from fleetwarden.model.state import Overrides, PoolState

_NO_OVERRIDES = Overrides()

# In the order in which they draw on the disruption budget.
PLANNERS = (
    scale_out.plan,
    maintenance.plan_unavoidable,
    repair.plan_sick,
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


def decide(
    policy: Policy,
    snapshot: Snapshot | Failure,
    state: PoolState,
    now: datetime,
    fleet_overrides: Overrides = _NO_OVERRIDES,
) -> Decision:
    if isinstance(snapshot, Failure):
        text = f"the size is unknown, so nothing is changed: {snapshot}"
        unreadable = Reason(code="unreadable", text=text, alert=True)
        lost = lost_state.describe(state.overrides, fleet_overrides)
        return Decision(state.but(surplus_since=None), (unreadable, *lost))

    scheduled = in_force(policy, now, boot_time(policy, state))
    pool = assess(scheduled.policy, snapshot, state, fleet_overrides, now)
    guard = Guard(pool)
    if retiring := recycle.mark_retiring(pool, guard):
        pool = pool.with_records(retiring)
        guard = Guard(pool)
    sizing, sized = desired_size(pool, state, is_ours=guard.is_ours(Purpose.SCALE_OUT))
    pool = replace(pool, state=sized)

    planned = [reason for plan in PLANNERS for reason in plan(pool, sizing, guard)]
    if uninspected := guard.recheck():
        if not snapshot.inspection_failure:
            return Decision(state, inspect=tuple(each.instance.id for each in uninspected))
        text = "no instance is touched while protection and upgrades cannot be checked"
        text += f": {snapshot.inspection_failure}"
        planned.append(Reason(code="inspection_failed", text=text, alert=True))
    steering = list(standby.plan(pool, sizing, guard))

    draining = drain(pool, guard.disruptions)
    cleared, held = guard.clear(draining.ready)
    actions, acting = actions_for(guard, cleared, held)
    actions, waiting = pace(pool, actions)
    by_zone = bool(sized.breaker) and zones.explain_mass_failure(sized, pool.instances)
    leading = [
        *lost_state.describe(sized.overrides, fleet_overrides),
        *pool.holds.reasons,
        *zones.describe(sized, now),
        *([breaker.describe(sized.breaker, by_zone=by_zone)] if sized.breaker else []),
        *(planned + draining.reasons + acting + steering + waiting),
    ]
    reasons = (
        *(leading or [Reason(code="steady", text=f"staying at {pool.ledger.size}")]),
        *pool.remarks,
        *scheduled.reasons,
        *sizing.reasons,
        *operations.describe_open(sized, snapshot, now),
        *overrides.describe_unbound(sized.overrides),
    )
    short = shortage.follow(pool, sizing)
    return Decision(
        sized.but(drains=draining.drains, shortage=short),
        reasons=(*reasons, *shortage.describe(pool, sizing, short, reasons)),
        events=(*pool.noticed, *draining.events),
        actions=tuple(actions),
        calls=(*draining.calls, *acknowledgements(guard, draining, cleared)),
        pool=pool,
        wanted=sizing.wanted(pool.ledger.size),
        moment=moment_of(pool, sizing),
    )
