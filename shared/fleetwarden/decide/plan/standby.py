"""Sizing a pool that its own service sizes, as Azure DevOps does, by setting its standby count.

The service adds a step of instances whenever fewer than `standby` are idle, so that count is set
above the idle ones just when the pool is short. It also removes the idle ones beyond it, after
`linger`, with no regard for our rules. So the linger is long, and scale-in is ours and by name,
unless nothing that the service could remove would be missed.
"""

from collections.abc import Generator, Iterator

from fleetwarden.decide.guard import Guard
from fleetwarden.decide.plan.scale_out import describe_size
from fleetwarden.decide.pool import backoff, drift, launches
from fleetwarden.decide.pool.status import PoolStatus
from fleetwarden.decide.proposals import Purpose, SetStandby
from fleetwarden.decide.sizing.targets import Sizing
from fleetwarden.model.reason import Reason
from fleetwarden.model.repair_policy import Step
from fleetwarden.model.snapshot import Health, Phase
from fleetwarden.model.units import DAY, MINUTE, show_time

LONG_LINGER = 7 * DAY
SHORTEST_LINGER = 15 * MINUTE
"""Leaves time to lengthen it again, even if a few passes are missed."""
TIDY_EVERY = 5 * MINUTE
"""A change that would not alter the service's next move waits this long after our last write."""


def plan(pool: PoolStatus, sizing: Sizing, guard: Guard) -> Iterator[Reason]:
    """After the other planners, since what they take out of service no longer counts."""
    state, now, present = pool.state, pool.now, pool.snapshot.can.steering
    if not (present and guard.is_ours(Purpose.STANDBY)):
        return
    size, idle = _staying(pool, guard)
    short = yield from _within_limits(pool, sizing, sizing.scale_out_to - size)
    standby = max(0, min(idle + short, pool.snapshot.limit))
    if drift.contested_until(state, now) and short <= 0:
        standby = present.standby

    linger = max(SHORTEST_LINGER, pool.policy.scale_in.after // MINUTE * MINUTE)
    proposal = SetStandby(Purpose.RELEASE_IDLE, standby, linger, short, max(0, size - standby))
    releases = _is_surplus(pool, sizing, proposal) and not guard.check(proposal)
    if not releases:
        proposal = SetStandby(Purpose.STANDBY, standby, max(LONG_LINGER, present.linger), short)
    if (standby, proposal.linger) == (present.standby, present.linger):
        return
    starts_growth = standby > max(idle, present.standby)
    stops_growth = standby <= idle < present.standby
    urgent = starts_growth or stops_growth or (proposal.linger > present.linger and not releases)
    if not urgent and sizing.doubted:
        return
    if not urgent and state.written and now < (due := state.written + TIDY_EVERY):
        text = f"its settings can wait, and are next set at {show_time(due)}"
        yield Reason(code="steer_delay", text=text)
    elif held := backoff.in_force(state, "steer", now):
        yield held
    elif not guard.admit(proposal):
        text = (
            f"it needs {sizing.scale_out_to} and has {describe_size(pool, size)}, "
            f"{idle} of them idle; the standby count was {present.standby}"
        )
        yield Reason(code="steer", text=text)


def _staying(pool: PoolStatus, guard: Guard) -> tuple[int, int]:
    """The instances that can take work or soon will, and those that the service sees as idle."""
    going = {uid for uid, each in guard.disruptions.items() if each.step is Step.REPLACE}
    # The service's own repair may take an hour, for which no job should wait.
    size = pool.ledger.size - sum(
        each.uid in going or bool(each.record.symptom and not pool.state.breaker)
        for each in pool.having(Phase.SERVING)
    )
    idle = sum(
        each.instance.health is Health.HEALTHY and not each.instance.working
        for each in pool.instances
        if each.phase is not Phase.DELETING and each.uid not in guard.disruptions
        # One that we disabled, and no longer want gone, is enabled again on this pass.
        if not each.instance.withdrawn or each.uid in pool.state.drains
    )
    return size, idle


def _within_limits(pool: PoolStatus, sizing: Sizing, short: int) -> Generator[Reason, None, int]:
    ledger, limit, limits = pool.ledger, pool.snapshot.limit, pool.policy.instances
    if limit > (most := limits.max + limits.surge):
        text = f"the pool's own maximum is {limit}, so its service can pass instances.max"
        yield Reason(code="own_maximum", text=text, alert=ledger.allocated - ledger.deleting > most)
    if sizing.scale_out_to > limit:
        text = f"it needs {sizing.scale_out_to}, but its own maximum allows {limit}"
        yield Reason(code="azure_limit", text=text, alert=True)
    if short <= 0:
        return short
    free = max(0, pool.room)
    text = f"{short} short, with room for {free}"
    yield Reason(code="short" if free >= short else "no_room", text=text)
    if launches.are_failing(pool.state):
        tries, reason = launches.allowance(pool.state, pool.instances, ledger.pending, pool.now)
        yield reason
        free = min(free, tries)
    return min(short, free)


def _is_surplus(pool: PoolStatus, sizing: Sizing, proposal: SetStandby) -> bool:
    """Whether demand could spare all that the service might remove, if every job ended."""
    if sizing.doubted or proposal.standby < max(sizing.scale_in_to, sizing.held):
        return False
    waited = pool.now - (pool.state.surplus_since or pool.now)
    return not proposal.releases or waited >= sizing.after
