"""One service's decision:

status -> the size to hold -> each member's share of it -> the members' changes, within one budget
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta

from fleetwarden.allocator import Allocator, Market
from fleetwarden.decide import rollout
from fleetwarden.decide.budget import Budget
from fleetwarden.decide.decision import (
    Decision,
    conclude,
    decide_pool,
    describe_holds,
    plan_changes,
    with_rollout,
)
from fleetwarden.decide.guard import Guard
from fleetwarden.decide.plan import recycle
from fleetwarden.decide.plan.due import note_recycling
from fleetwarden.decide.plan.scale_out import largest_need
from fleetwarden.decide.pool.status import PoolStatus
from fleetwarden.decide.service import markets, protection, reasons
from fleetwarden.decide.service.size import follow_members, size_to_hold
from fleetwarden.decide.service.status import ServiceStatus, assess, own_state
from fleetwarden.decide.sizing import boot_time
from fleetwarden.decide.sizing.desired import give_way
from fleetwarden.decide.sizing.schedules import in_force
from fleetwarden.decide.sizing.targets import ServiceNeeds, Sizing
from fleetwarden.decide.sizing.tracking import instances
from fleetwarden.model.action import Grow
from fleetwarden.model.calendars import Work
from fleetwarden.model.failure import Failure
from fleetwarden.model.policy import Service
from fleetwarden.model.report import PoolReport
from fleetwarden.model.snapshot import Phase, ServiceSnapshot
from fleetwarden.model.state import Overrides, PoolState, ServiceState


def decide_service(
    policy: Service, snapshot: ServiceSnapshot, state: PoolState, now: datetime, fleet: Overrides
) -> Decision:
    failures = [each for each in snapshot.members.values() if isinstance(each, Failure)]
    if len(failures) == len(snapshot.members):
        return decide_pool(policy, failures[0], state, now, fleet)
    scheduled = in_force(policy, now, boot_time.boot_time(policy, state))
    assert isinstance(scheduled.policy, Service)
    service = follow_members(assess(scheduled.policy, snapshot, state, fleet, now))
    due = {name: protection.to_inspect(each) for name, each in service.members.items()}
    if any(due.values()):
        return Decision(state, members={n: Decision(state, inspect=ids) for n, ids in due.items()})
    service, rolling = _follow_rollout(service)
    service = _mark_retiring(service)
    memory, offers = state.service or ServiceState(), markets.markets(service)

    # The forecast has what evictions leave of the one budget.
    shortfall = _allocator(service, offers, memory, 0).forecast_shortfall
    whole = replace(service.in_weights, policy=service.whole.policy.but(shortfall=shortfall))
    size, sizing, sized, waits = size_to_hold(whole, state)
    whole = replace(whole, state=sized)
    needed, counted = largest_need(whole, sizing)
    wanted = max(size, min(whole.ledger.size + needed - counted, sizing.bounds[1]))

    in_doubt = sizing.may_need_more or whole.ledger.unexplained or sized.breaker
    may_shrink = not in_doubt and policy.budget(policy.instances.max) > 0
    may_shrink &= not whole.holds.calendar.holds(Work.SCALE_IN)
    held, members = markets.holdings(service, state, may_shrink=may_shrink)
    held = markets.within_rollout(held, members, wanted, policy.instances.regular)
    allocator = _allocator(service, offers, memory, sizing.bounds[1])
    shares = allocator.step(now, wanted, _demand(sizing, sized, size), held)
    placed = sum(shares[name] * market.weight for name, market in offers.items())
    needs = _needs(service, sizing, wanted, placed)

    budget = _budget(service)
    sizings = {name: _member_sizing(each, shares[name], needs) for name, each in members.items()}
    guards = [Guard(each, budget) for each in members.values()]
    changes = plan_changes(list(zip(guards, sizings.values(), strict=True)))
    parts = {name: _in_member(name, each) for name, each in zip(members, changes, strict=True)}
    if any(each.inspect for each in changes):
        return Decision(state, members=parts)

    # While nothing may be removed, the allocator takes every VM for wanted where it is.
    since = None if may_shrink else memory.fallback_since
    if allocator.fallback and policy.mode == "active":
        since = memory.fallback_since or now
    said = [
        *reasons.unread(service),
        *reasons.members(
            parts, sizings, is_short=placed < wanted, has_its_size=whole.ledger.size >= wanted
        ),
        *reasons.shortfall(wanted, placed, sizing.bounds[1], service),
        *reasons.fallback(allocator.fallback, since, service, shares),
        *allocator.reasons,
        *waits,
        *reasons.frozen(whole, wanted),
    ]
    most = max(round(placed), size, whole.ledger.size)
    kept = (sized.service or memory).but(
        markets=allocator.memory, fallback_since=since, placed=most
    )
    events = [
        e for name, each in parts.items() for e in reasons.news(name, each, held[name].evicted)
    ]
    joined = Decision(
        _with_members(own_state(sized), kept, parts, state, scheduled.policy),
        reasons=tuple(said),
        events=tuple(events),
        actions=tuple(action for each in parts.values() for action in each.actions),
        pool=service.whole,
        wanted=size,
        members=parts,
    )
    joined = with_rollout(joined, rolling)
    return conclude(joined, whole, sizing, describe_holds(whole, fleet), scheduled.reasons)


def _budget(service: ServiceStatus) -> Budget:
    whole = service.whole
    budget = Budget(whole, list(service.members.values()))
    for each in service.unread.values():
        budget.reserve(each.weight, *each.out_of_service(whole.now))
    return budget


def _follow_rollout(service: ServiceStatus) -> tuple[ServiceStatus, rollout.Followed]:
    whole, budget = service.whole, _budget(service)
    rolling = rollout.follow(whole, [Guard(each, budget) for each in service.members.values()])
    whole = replace(whole, state=whole.state.but(rollout=rolling.rollout))
    members = dict(zip(service.members, rolling.members, strict=True))
    return replace(service, whole=whole, members=members), rolling


def _mark_retiring(service: ServiceStatus) -> ServiceStatus:
    """One member is recycled at a time, or together they would ask for more room than there is."""
    for name in service.members:
        member, whole = service.members[name], service.whole
        others = [i for i in whole.instances if i.uid not in member.by_uid]
        coming = (each.is_new and each.phase is Phase.BOOTING for each in others)
        settled = not (any(coming) or any(each.record.retiring and each.running for each in others))
        may_begin = settled and not (whole.ledger.unexplained or whole.ledger.pending)
        guard = Guard(member, _budget(service))
        if retiring := recycle.mark_retiring(member, guard, may_begin=may_begin):
            service = service.with_records(name, retiring)
    return replace(service, members={n: note_recycling(m) for n, m in service.members.items()})


def _allocator(
    service: ServiceStatus, offers: Mapping[str, Market], memory: ServiceState, ceiling: int
) -> Allocator:
    policy = service.whole.policy
    has_regular = not all(each.spot for each in offers.values())
    return Allocator(
        offers,
        policy.shortfall,
        boot=min(boot_time.boot_time(policy, service.whole.state), timedelta(days=1)),
        regular=min(policy.instances.regular, ceiling) if has_regular else 0,
        maximum=ceiling,
        surge=policy.instances.max + policy.instances.surge - ceiling,
        memory=memory.markets,
    )


def _demand(sizing: Sizing, state: PoolState, size: int) -> float:
    """Where no signal shows the load, it is taken to be the recent peak, or else the whole size."""
    is_hidden = sizing.may_need_more or not state.instance_counts[-1].least
    loads = state.loads.values() if is_hidden else [each.demand for each in sizing.answers]
    return min(sizing.bounds[1], max(loads, default=size))


def _needs(service: ServiceStatus, sizing: Sizing, wanted: int, placed: float) -> ServiceNeeds:
    whole, lightest = service.whole, min(each.weight for each in service.members.values())
    is_stopped = whole.room < lightest or placed < wanted
    # The size grew by the least that the load may be. A VM goes only if the most leaves it spare.
    most = max((instances(each.high) for each in sizing.answers if not sizing.advice), default=0)
    return ServiceNeeds(
        size=max(wanted, min(most, sizing.bounds[1])),
        is_served=len(service.in_weights.healthy) >= wanted,
        is_blocked=wanted > whole.ledger.size and is_stopped,
    )


def _member_sizing(member: PoolStatus, share: int, needs: ServiceNeeds) -> Sizing:
    sizing = Sizing(
        scale_out_to=share,
        surplus_above=share,
        scale_in_to=share,
        after=timedelta(),
        at_most=None,
        doubted=False,
        reasons=(),
        bounds=(0, max(share, member.policy.instances.max)),
        service=needs,
    )
    return give_way(member, member.state, sizing)


def _in_member(name: str, part: Decision) -> Decision:
    actions = (a.but(member=name) if isinstance(a, Grow) else a for a in part.actions)
    return replace(part, actions=tuple(actions))


def _with_members(
    state: PoolState,
    memory: ServiceState,
    parts: Mapping[str, Decision],
    before: PoolState,
    policy: Service,
) -> PoolState:
    """What a former member had is forgotten. The service boots as slowly as its slowest member."""
    listed = {each.resource.key for each in policy.members.values()}
    members = {key: each for key, each in memory.members.items() if key in listed}
    state = state.but(service=memory.but(members=members))
    for name, part in parts.items():
        pool = part.pool
        assert pool is not None
        counts = Counter(each.phase for each in pool.instances)
        counts[Phase.BOOTING] += pool.ledger.pending
        last = PoolReport(
            at=pool.now,
            pool=name,
            mode=policy.mode,
            size=pool.ledger.size,
            wanted=part.wanted,
            counts=+counts,
            reasons=pool.holds.reasons,
        )
        boots = boot_time.learn(pool, before.of(pool.policy.resource))
        own = part.state.but(last=last, boots=boots, overrides=state.overrides)
        state = state.with_state_of(pool.policy.resource, own)
    slowest = max(state.members.values(), key=lambda each: boot_time.boot_time(policy, each))
    return state.but(boots=slowest.boots)
